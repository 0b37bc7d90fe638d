package statusfiles

import (
	"bytes"
	"flag"
	"math/rand"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	seed  = flag.Int64("seed", 1, "seed of the generated files")
	files = flag.Int("files", 3000, "number of generated and mutated files")
)

// Text that the two parsers scan differently, as docs/status-file.md lists it.
var knownDifference = regexp.MustCompile(`\\['/]|:[,?\[\]{}]|![^\s"]*[,\[\]]|(\{\s*\}|\[\s*\])[^,\n]*:`)

var waiting = regexp.MustCompile(`not-ready: kube-scheduler (.*) is not restarted after patching`)

func plugprobeVerdict(t *testing.T, binary, path, node string) string {
	output, err := exec.Command(binary, "check", "status-file:"+path, "--node-name", node).CombinedOutput()
	scheduler := waiting.FindSubmatch(output)
	switch {
	case err == nil:
		return "restarted"
	case bytes.Contains(output, []byte("inside its own anchor")):
		return "cyclic"
	case bytes.Contains(output, []byte("takes no tag but !!str")):
		return "tagged"
	case bytes.Contains(output, []byte("NOT_SERVING: bad-file: ")):
		return "malformed"
	case bytes.Contains(output, []byte("is not found in extenders status list")):
		return "absent"
	case scheduler == nil:
		t.Fatalf("no verdict: %v: %s", err, output)
	}
	return "waiting for '" + string(scheduler[1]) + "'"
}

// agree leaves out the name of a scheduler that plugprobe escapes or spaces when it prints it.
func agree(reference, seen string) bool {
	escaped := strings.ContainsFunc(reference, func(r rune) bool { return r < ' ' || r > '~' })
	if escaped || strings.Contains(seen, `\`) || strings.Contains(seen, " ,") {
		return strings.Fields(reference)[0] == strings.Fields(seen)[0]
	}
	return reference == seen
}

func TestPlugprobeAgreesWithYAMLv2(t *testing.T) {
	binary := os.Getenv("PLUGPROBE")
	if binary == "" {
		t.Skip("set PLUGPROBE to the absolute path of the binary")
	}
	g := generator{Rand: rand.New(rand.NewSource(*seed))}
	corpus := readCorpus(t)
	path := filepath.Join(t.TempDir(), "nodes.yaml")
	tally := map[string]int{}
	for n := range *files {
		file, node := g.file(), "cp-1"
		mutated := n%3 > 0
		if c := corpus[g.Intn(len(corpus))]; n%3 == 2 && !c.differs {
			file, node = c.file, c.node
		}
		if mutated {
			file = g.mutate(file)
		}
		if err := os.WriteFile(path, file, 0o600); err != nil {
			t.Fatal(err)
		}
		reference, seen := referenceVerdict(file, node), plugprobeVerdict(t, binary, path, node)
		// A known difference excuses a refusal by one side, never two different readings.
		refused := reference == "malformed" || seen == "malformed"
		switch {
		case agree(reference, seen):
			tally[strings.Fields(seen)[0]]++
		case (seen == "cyclic" || seen == "tagged") && reference == "malformed":
			tally[reference]++
		case seen == "cyclic", seen == "tagged", mutated && refused && knownDifference.Match(bytes.ReplaceAll(file, []byte{0}, nil)):
			tally["known difference"]++
		default:
			t.Errorf("yaml.v2 says %s, plugprobe %s: %q", reference, seen, file)
		}
	}
	t.Log(tally)
}
