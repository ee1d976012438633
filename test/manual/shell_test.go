//go:build unix

package manual

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/ports"
	"github.com/ramify-mq/ramify/test/support/page"
	"github.com/ramify-mq/ramify/test/support/program"
)

const (
	// patience is for one block, which may have to compile a program.
	patience = 3 * time.Minute
	// blockEnded is what the shell prints after each block.
	blockEnded = "the block has ended"
)

// shell is a reader's bash, at the top of the checkout. It ends at a command that fails. Its servers have a state
// directory of their own, free ports in place of those that are written, and no HTTP.
type shell struct {
	t     *testing.T
	dir   string
	input io.Writer
	// output has the lines of both streams, and is closed when the shell and all its jobs have ended.
	output chan string
	// addrs gives the address that stands in for a written one.
	addrs map[string]string
}

func newShell(t *testing.T) *shell {
	s := &shell{t: t, dir: t.TempDir(), output: make(chan string), addrs: map[string]string{}}
	bash := exec.Command("bash", "-e", "-o", "pipefail")
	bash.Dir, bash.SysProcAttr = page.Top, &syscall.SysProcAttr{Setpgid: true}
	bash.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "RAMIFY_") })
	bash.Env = append(bash.Env, "GOBIN="+s.dir, "PATH="+s.dir+":"+filepath.Dir(program.Path)+":"+os.Getenv("PATH"),
		"TMPDIR="+s.dir, "XDG_STATE_HOME="+s.dir+"/state", "RAMIFY_HTTP=off")
	lifeline, held, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer lifeline.Close()
	bash.ExtraFiles = []*os.File{lifeline}
	if s.input, err = bash.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	output, err := bash.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	bash.Stderr = bash.Stdout
	if err := bash.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(s.output)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			s.output <- lines.Text()
		}
	}()
	t.Cleanup(func() {
		held.Close()
		for range s.output {
		}
		_ = bash.Wait()
	})
	// The shell's process group is killed when the lifeline closes, as it does however this process ends.
	fmt.Fprintln(s.input, `{ read -r <&3 || kill -9 0; } & disown`)
	fmt.Fprintln(s.input, `trap 'echo "a command failed: $BASH_COMMAND"; kill -9 0' ERR`)
	return s
}

// follow pastes each of a page's commands, and expects the text that comes after it. The page must leave nothing running.
func (s *shell) follow(p page.Page) {
	for i, block := range p.Blocks {
		if block.Language != "sh" {
			continue
		}
		shown := ""
		if i+1 < len(p.Blocks) && p.Blocks[i+1].Language == "text" {
			shown = p.Blocks[i+1].Text
		}
		s.paste(block.Place, block.Text, shown)
	}
	s.paste(p.Path+", at its end", "wait", "")
}

// paste runs commands, and waits until they have ended and every line that is shown has been printed.
// Jobs print in any order, and the shell adds lines of its own.
func (s *shell) paste(place, commands, shown string) {
	s.t.Helper()
	file := filepath.Join(s.dir, "block.sh")
	if err := os.WriteFile(file, []byte(s.onFreePorts(commands)), 0o600); err != nil {
		s.t.Fatal(err)
	}
	fmt.Fprintf(s.input, "source '%s' </dev/null\necho %s\n", file, blockEnded)

	awaited := patterns(s.onFreePorts(shown) + "\n" + blockEnded)
	var printed []string
	for deadline := time.After(patience); len(awaited) > 0; {
		line, open := "", false
		select {
		case line, open = <-s.output:
		case <-deadline:
		}
		if !open {
			s.t.Fatalf("%s: no line was like %q. It printed:\n%s", place, awaited, strings.Join(printed, "\n"))
		}
		printed = append(printed, line)
		if i := slices.IndexFunc(awaited, func(p *regexp.Regexp) bool { return p.MatchString(singleSpaced(line)) }); i >= 0 {
			awaited = slices.Delete(awaited, i, i+1)
		}
	}
	s.t.Logf("%s:\n%s", place, strings.Join(printed, "\n"))
}

func singleSpaced(line string) string { return strings.Join(strings.Fields(line), " ") }

// patterns has one for each line that is shown, in which … is any text.
func patterns(shown string) (each []*regexp.Regexp) {
	for line := range strings.Lines(shown) {
		line = singleSpaced(line)
		if line != "" && line != "…" {
			each = append(each, regexp.MustCompile("^"+strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*")+"$"))
		}
	}
	return each
}

var (
	loopbackAddr = regexp.MustCompile(`127\.0\.0\.1:\d+`)
	bareServe    = regexp.MustCompile(`ramify serve( [^-]|\n)`)
)

func (s *shell) onFreePorts(text string) string {
	text = bareServe.ReplaceAllString(text, "ramify serve --listen 127.0.0.1:7420$1")
	return loopbackAddr.ReplaceAllStringFunc(text, func(written string) string {
		if s.addrs[written] == "" {
			s.addrs[written] = ports.For(s.t)
		}
		return s.addrs[written]
	})
}
