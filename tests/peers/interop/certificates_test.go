package interop

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"plugprobe/tests/peers/internal/harness"
)

// identity is a certificate and its key, in memory and in PEM files.
type identity struct {
	certificate       *x509.Certificate
	key               crypto.Signer
	certFile, keyFile string
}

// profile says how a certificate differs from an ordinary one for 127.0.0.1 and plugin.test.
type profile struct {
	// issuer is nil for a certificate that signs itself.
	issuer                            *identity
	ca, p521, v1, expired, clientOnly bool
	smallRSA, critical                bool
}

func newIdentity(t *testing.T, p profile) *identity {
	curve := elliptic.P256()
	if p.p521 {
		curve = elliptic.P521()
	}
	var key crypto.Signer
	key, err := ecdsa.GenerateKey(curve, rand.Reader)
	if p.smallRSA {
		key, err = rsa.GenerateKey(rand.Reader, 1024)
	}
	harness.Must(t, err)
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: rand.Text()},
		NotBefore:             time.Now().Add(-2 * time.Hour),
		NotAfter:              time.Now().Add(time.Hour),
		DNSNames:              []string{"plugin.test"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA:                  p.ca,
		BasicConstraintsValid: true,
	}
	if p.expired {
		template.NotAfter = time.Now().Add(-time.Hour)
	}
	if p.critical {
		template.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{1, 2, 3, 4}, Critical: true, Value: asn1.NullBytes}}
	}
	if p.clientOnly {
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	}
	issuer := p.issuer
	if issuer == nil {
		issuer = &identity{certificate: template, key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.certificate, key.Public(), issuer.key)
	harness.Must(t, err)
	if p.v1 {
		der = asVersion1(t, der, issuer.key)
	}
	certificate, err := x509.ParseCertificate(der)
	harness.Must(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	harness.Must(t, err)
	return &identity{certificate, key, writePEM(t, "CERTIFICATE", der), writePEM(t, "PRIVATE KEY", secret)}
}

// asVersion1 drops the version and the extensions, and signs again. Go itself writes only v3.
func asVersion1(t *testing.T, der []byte, signer crypto.Signer) []byte {
	var certificate struct {
		Fields    []asn1.RawValue
		Algorithm asn1.RawValue
		Signature asn1.BitString
	}
	_, err := asn1.Unmarshal(der, &certificate)
	harness.Must(t, err)
	certificate.Fields = certificate.Fields[1 : len(certificate.Fields)-1]
	signed, err := asn1.Marshal(certificate.Fields)
	harness.Must(t, err)
	digest := sha256.Sum256(signed)
	signature, err := signer.Sign(rand.Reader, digest[:], crypto.SHA256)
	harness.Must(t, err)
	certificate.Signature = asn1.BitString{Bytes: signature, BitLength: 8 * len(signature)}
	der, err = asn1.Marshal(certificate)
	harness.Must(t, err)
	return der
}

func writePEM(t *testing.T, kind string, der []byte) string {
	path := filepath.Join(t.TempDir(), "file.pem")
	harness.Must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	return path
}

// serverConfig presents the identity and, if there is a clientCA, insists on a certificate from it.
func (i *identity) serverConfig(clientCA *identity) *tls.Config {
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{i.certificate.Raw}, PrivateKey: i.key}}}
	if clientCA != nil {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		config.ClientCAs.AddCert(clientCA.certificate)
	}
	return config
}
