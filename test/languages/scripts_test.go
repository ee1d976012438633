// Package languages runs the programs of docs/other-languages.md. That needs python3, node, curl and jq, the npm packages
// of readers/package.json, and the flag -scripts.
package languages

import (
	"bufio"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

const (
	scripts = "../../examples/http/"
	queue   = "priority/jobs"
)

var runScripts = flag.Bool("scripts", false, "run the programs in other languages")

func TestMain(m *testing.M) { program.InProcess(m) }

type language struct {
	suffix string
	// needs begins with the interpreter.
	needs []string
}

var (
	python     = language{".py", []string{"python3"}}
	javaScript = language{".mjs", []string{"node"}}
	languages  = []language{python, javaScript, {".sh", []string{"bash", "curl", "jq"}}}
)

func (l language) skipUnlessRunnable(t *testing.T) {
	if !*runScripts {
		t.Skip("needs the flag -scripts")
	}
	for _, program := range l.needs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("needs %s", program)
		}
	}
}

// site is a cluster with a proxy that serves HTTP.
type site struct {
	*Cluster
	url, token string
}

func startSite(t *testing.T, nodes int) site {
	c := Start(t, nodes)
	p := c.AddProxy("edge")
	p.Close()
	p.Config.HTTP = "127.0.0.1:0"
	p.Start()
	return site{c, p.HTTP(), c.Invite("client")}
}

func (s site) command(l language, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Ctx, l.needs[0], append([]string{scripts + name + l.suffix}, args...)...)
	cmd.Env = append(os.Environ(), "RAMIFY_URL="+s.url, "RAMIFY_TOKEN="+s.token, "no_proxy=127.0.0.1", "PYTHONUTF8=1")
	return cmd
}

// startConsumer gives each line that the script prints to a function. Its children are killed with it.
func (s site) startConsumer(l language, printed func(string), args ...string) (kill func()) {
	cmd := s.command(l, "consumer", args...)
	cmd.Stderr, cmd.SysProcAttr = s.T.Output(), &syscall.SysProcAttr{Setpgid: true}
	lines, ended := bufio.NewScanner(Must(cmd.StdoutPipe())(s.T)), make(chan struct{})
	s.Check(cmd.Start())
	go func() {
		defer close(ended)
		for lines.Scan() {
			printed(lines.Text())
		}
	}()
	kill = func() {
		if cmd.ProcessState == nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			<-ended
			_ = cmd.Wait()
		}
	}
	s.T.Cleanup(kill)
	return kill
}

func TestEachProducerReachesTheNextLanguagesConsumer(t *testing.T) {
	bodies := []string{"-r", `"quoted" \ $HOME`, "grüße 日本 🌳"}
	for i, from := range languages {
		to := languages[(i+1)%len(languages)]
		t.Run(from.suffix+" to "+to.suffix, func(t *testing.T) {
			from.skipUnlessRunnable(t)
			to.skipUnlessRunnable(t)
			t.Parallel()
			s := startSite(t, 1)
			if out, err := s.command(from, "producer", bodies...).CombinedOutput(); err != nil || string(out) != "stored at 0\nstored at 1\nstored at 2\n" {
				t.Fatalf("the producer printed %q: %v", out, err)
			}
			printed := make(chan string, 100)
			kill := s.startConsumer(to, func(line string) { printed <- line })
			s.AwaitDrained(queue)
			kill()
			close(printed)
			var got []string
			for line := range printed {
				got = append(got, line)
			}
			if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", bodies) {
				t.Errorf("the consumer printed %q", got)
			}

			s.token = "guess"
			for _, name := range []string{"producer", "consumer"} {
				if out, err := s.command(from, name, "1").CombinedOutput(); err == nil || !strings.Contains(string(out), "token") && !strings.Contains(string(out), "401") {
					t.Errorf("with a bad token the %s printed %q: %v", name, out, err)
				}
			}
		})
	}
}

func TestThePageShowsThePythonScriptsAsTheyAre(t *testing.T) {
	page := string(Must(os.ReadFile("../../docs/other-languages.md"))(t))
	for _, name := range []string{"producer.py", "consumer.py"} {
		if !strings.Contains(page, "\n"+string(Must(os.ReadFile(scripts+name))(t))+"```\n") {
			t.Errorf("the page does not have the text of %s", name)
		}
	}
}
