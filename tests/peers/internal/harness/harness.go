// Package harness starts the processes of a test and ends them with it.
package harness

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Patience bounds every wait. Only a failing test waits that long.
const Patience = 60 * time.Second

// Plugprobe returns the path of the binary under test.
func Plugprobe(t *testing.T) string {
	path := os.Getenv("PLUGPROBE_BIN")
	if path == "" {
		t.Fatal("PLUGPROBE_BIN is not set: run these tests through make")
	}
	return path
}

// ClusterBuild returns the path of the binary that has TLS.
func ClusterBuild(t *testing.T) string {
	path := os.Getenv("PLUGPROBE_CLUSTER_BIN")
	if path == "" {
		t.Fatal("PLUGPROBE_CLUSTER_BIN is not set: run these tests through make")
	}
	return path
}

// ShortDir is t.TempDir with a path short enough for unix sockets.
func ShortDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/tmp", "pp")
	Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Skip ends a test that cannot run here, which in CI is a failure.
func Skip(t *testing.T, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal("skipped in CI: " + reason)
	}
	t.Skip("skipped: " + reason)
}

// Eventually waits until condition holds.
func Eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Output is what a finished command left.
type Output struct {
	Exit           int
	Stdout, Stderr string
}

// Run runs a command to its end.
func Run(t *testing.T, program string, args ...string) Output {
	t.Helper()
	return RunWithInput(t, "", program, args...)
}

// RunWithInput is Run with a standard input.
func RunWithInput(t *testing.T, input, program string, args ...string) Output {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	command := newCommand(ctx, program, args)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		t.Fatalf("%v (.ci/install-peers installs the outside tools)", err)
	}
	return Output{command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// Process is a command that runs beside the test. Its output is shown if the test fails.
type Process struct {
	t       *testing.T
	command *exec.Cmd
	logPath string
	exited  chan struct{}
}

// Start starts a command that is killed when the test ends.
func Start(t *testing.T, program string, args ...string) *Process {
	t.Helper()
	log, err := os.Create(filepath.Join(ShortDir(t), "log"))
	Must(t, err)
	defer log.Close()
	process := &Process{t, newCommand(context.Background(), program, args), log.Name(), make(chan struct{})}
	process.command.Stdout, process.command.Stderr = log, log
	Must(t, process.command.Start())
	go func() {
		_ = process.command.Wait()
		close(process.exited)
	}()
	t.Cleanup(func() {
		process.Stop(syscall.SIGKILL)
		if t.Failed() {
			t.Logf("%s\n%s", process.command, process.Log())
		}
	})
	return process
}

// Log returns all that the process has written.
func (p *Process) Log() string {
	content, _ := os.ReadFile(p.logPath)
	return string(content)
}

// WaitForLog waits for the output to match pattern, and returns the match and its groups.
func (p *Process) WaitForLog(pattern string) (match []string) {
	p.t.Helper()
	expression := regexp.MustCompile(pattern)
	Eventually(p.t, pattern, func() bool {
		exited := p.hasExited()
		match = expression.FindStringSubmatch(p.Log())
		if match == nil && exited {
			p.t.Fatalf("%s ended without printing %q", p.command.Path, pattern)
		}
		return match != nil
	})
	return match
}

// Stop sends a signal, waits for the process to end and returns its exit code.
func (p *Process) Stop(signal syscall.Signal) int {
	p.t.Helper()
	_ = p.command.Process.Signal(signal) // it may have ended already
	Eventually(p.t, "the end of "+p.command.Path, p.hasExited)
	return p.command.ProcessState.ExitCode()
}

func (p *Process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Server is a running `plugprobe serve`.
type Server struct {
	*Process
	// TCP is 127.0.0.1:PORT, and Unix is unix:///PATH.
	TCP, Unix string
}

// Serve starts `plugprobe serve` on a free loopback port and on a unix socket.
func Serve(t *testing.T, args ...string) *Server {
	t.Helper()
	socket := filepath.Join(ShortDir(t), "health.sock")
	process := Start(t, Plugprobe(t), append([]string{"serve", "--listen", "127.0.0.1:0", "--listen", "unix:" + socket}, args...)...)
	process.WaitForLog("listening on unix:")
	return &Server{process, process.WaitForLog(`listening on (127\S+)\n`)[1], "unix://" + socket}
}

// newCommand passes on no variables, as the caller's could name a proxy or configure plugprobe.
func newCommand(ctx context.Context, program string, args []string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, args...)
	command.Env = []string{}
	command.Args[0] = command.Path // with no PATH, Python finds its environment only by this
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}
