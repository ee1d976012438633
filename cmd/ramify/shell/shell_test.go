//go:build linux || darwin

package shell

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func newRunner(t *testing.T, command string) *Runner {
	runner, err := NewRunner(command)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(runner.Close)
	return runner
}

// onWrite calls a function for each write.
type onWrite func()

func (f onWrite) Write(text []byte) (int, error) {
	f()
	return len(text), nil
}

func TestWorkThatASignalKilledIsNeverASuccessOrARejection(t *testing.T) {
	for _, form := range []string{
		`WORK`, `WORK; true`, `WORK || exit 65`, `! WORK`, `if WORK; then :; fi`, `while WORK; do :; done`, `(WORK); true`,
		`for i in 1; do WORK; done; true`, `WORK & wait`, `WORK & WORK & wait; true`, `f() { WORK; }; f; true`,
		`echo "$(WORK)"`, "echo `WORK`", `true "$(:)"; echo "$(WORK)"`, `export x="$(WORK)"`, `eval "$hidden"`, `set -u; WORK; true`,
	} {
		t.Run(form, func(t *testing.T) {
			t.Parallel()
			const work = `sh -c 'echo started >&2; exec sleep 600'`
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			env := append(os.Environ(), `hidden=echo "$(`+work+`)"`)
			state, err := newRunner(t, strings.ReplaceAll(form, "WORK", work)).Run(ctx, Job{Env: env, Stdout: io.Discard, Stderr: onWrite(stop)})
			if err != nil || !wasTerminated(state) {
				t.Fatalf("it ended with %v, %v", state, err)
			}
		})
	}
}

func TestACommandMeansWhatItMeansToTheShell(t *testing.T) {
	for _, command := range []string{
		`echo $# "$(echo a  b)"`, `echo "$(echo a)" | tr a b; exit 3`, `false "$(:)" || echo $?`, `A=$(echo b) printenv A`, `cat () { echo $(echo mine); }; cat`,
		`if true; then echo $(echo a); fi`, `set -- $(echo a b); echo $2`, "# a comment\necho a", `echo a >&3`, `sh -c 'exit 65' "$(:)"`, "cat <<END\n$(echo a)\nEND",
	} {
		direct := exec.Command(shellPath, "-c", command)
		want, _ := direct.Output()
		var got bytes.Buffer
		state, err := newRunner(t, command).Run(t.Context(), Job{Stdout: &got, Stderr: io.Discard})
		if err != nil || got.String() != string(want) || state.ExitCode() != direct.ProcessState.ExitCode() {
			t.Errorf("%s: got %q, %v, %v; want %q, %v", command, &got, state, err, want, direct.ProcessState)
		}
	}
}

func TestNothingRunsOnceTheGuardHasBeenKilled(t *testing.T) {
	runner := newRunner(t, "true")
	if err := runner.guard.process.Process.Signal(syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	_ = runner.guard.process.Wait()
	if _, err := runner.Run(t.Context(), Job{Stdout: io.Discard, Stderr: io.Discard}); err == nil || !strings.Contains(err.Error(), "has been killed") {
		t.Fatalf("got %v", err)
	}
}
