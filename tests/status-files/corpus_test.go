// Package statusfiles holds plugprobe's reading of status files to that of yaml.v2.
package statusfiles

import (
	"encoding/binary"
	"encoding/hex"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"gopkg.in/yaml.v2"
)

type testCase struct {
	title, node string
	// What yaml.v2 must say. It has no columns, so a place is left off.
	verdict string
	differs bool
	file    []byte
}

// referenceVerdict judges a file as the csi-baremetal extender does.
func referenceVerdict(file []byte, node string) string {
	var list struct {
		Nodes []struct {
			Name      string `yaml:"node_name"`
			Scheduler string `yaml:"kube_scheduler"`
			Restarted bool   `yaml:"restarted"`
		} `yaml:"nodes"`
	}
	if yaml.Unmarshal(file, &list) != nil {
		return "malformed"
	}
	for _, entry := range list.Nodes {
		if entry.Name == node && entry.Restarted {
			return "restarted"
		}
		if entry.Name == node {
			return "waiting for '" + entry.Scheduler + "'"
		}
	}
	return "absent"
}

// readCorpus reads cases.txt, whose head describes the format.
func readCorpus(t *testing.T) []testCase {
	text, err := os.ReadFile("cases.txt")
	if err != nil {
		t.Fatal(err)
	}
	var cases []testCase
	for _, block := range strings.Split(string(text), "\n=== ")[1:] {
		header, body, _ := strings.Cut(block, "\n")
		fields := strings.Split(header, " | ")
		verdict, _, _ := strings.Cut(fields[len(fields)-1], " at ")
		cases = append(cases, testCase{fields[0], fields[1], verdict, len(fields) > 3, unescape(t, body)})
	}
	if len(cases) == 0 {
		t.Fatal("cases.txt holds no case")
	}
	return cases
}

func unescape(t *testing.T, body string) []byte {
	pieces := strings.Split(body, "$")
	text := pieces[0]
	for _, piece := range pieces[1:] {
		octet, err := hex.DecodeString(piece[:2])
		if err != nil {
			t.Fatal(err)
		}
		text += string(octet) + piece[2:]
	}
	if rest, marked := strings.CutPrefix(text, "\xff\xfe"); marked {
		return toUTF16(rest, binary.LittleEndian)
	}
	if rest, marked := strings.CutPrefix(text, "\xfe\xff"); marked {
		return toUTF16(rest, binary.BigEndian)
	}
	return []byte(text)
}

func toUTF16(text string, order binary.AppendByteOrder) (file []byte) {
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		file = order.AppendUint16(file, unit)
	}
	return file
}

func TestYAMLv2GivesTheCorpusVerdicts(t *testing.T) {
	for _, c := range readCorpus(t) {
		if seen := referenceVerdict(c.file, c.node); seen != c.verdict {
			t.Errorf("%s: yaml.v2 says %s, not %s", c.title, seen, c.verdict)
		}
	}
}
