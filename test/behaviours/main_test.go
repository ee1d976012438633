//go:build unix

// Package behaviours holds the Go client and the libraries for Python and JavaScript to one set of tests.
//
// Each language has an actor: a small program that reads commands as lines of JSON, calls its library, and prints the answers.
// The tests give the same commands to all actors, which are connected to a proxy of a cluster of the built program.
// They need the flag -libraries, and the tools that ".ci/run libraries" installs.
package behaviours

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/ramify-mq/ramify/test/support/program"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

// actorArgument makes the test binary the actor for Go.
const actorArgument = "act"

var withLibraries = flag.Bool("libraries", false, "run the tests, which need Python, Node.js and the libraries' dependencies")

type language struct {
	name string
	// command starts its actor.
	command []string
}

var (
	golang     = language{"go", []string{os.Args[0], actorArgument}}
	asyncio    = language{"asyncio", []string{"python3", "actors/actor_asyncio.py"}}
	threads    = language{"threads", []string{"python3", "actors/actor_threads.py"}}
	javaScript = language{"javascript", []string{"node", "actors/actor.mjs"}}
	languages  = []language{golang, asyncio, threads, javaScript}
)

// withSource prepares a command in which Python finds the library's source.
func withSource(command []string) *exec.Cmd {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "PYTHONPATH=../../sdk/python/src")
	return cmd
}

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == actorArgument {
		act(os.Stdin, os.Stdout)
		return
	}
	testcluster.WaitTogether()
	if !*withLibraries {
		fmt.Println("skipped without -libraries")
		return
	}
	for _, l := range languages {
		// An actor that gets no command ends at once.
		if output, err := withSource(l.command).CombinedOutput(); err != nil {
			fmt.Printf("the actor for %s cannot run, so use \".ci/run libraries\", which installs and builds what it needs: %v\n%s", l.name, err, output)
			os.Exit(1)
		}
	}
	program.Main(m, nil)
}
