//go:build unix

package release

import (
	"bufio"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/ramify-mq/ramify/test/support/page"
)

func TestGoModHasNothingThatGoInstallRefuses(t *testing.T) {
	if line := regexp.MustCompile(`(?m)^(replace|exclude)\b.*`).FindString(checkout(t).read("go.mod")); line != "" {
		t.Errorf("go.mod has %q", line)
	}
}

// In making the module's zip, Go also checks the names and the sizes of its files.
func TestGoInstallAndTheManualsProgramInAnotherModule(t *testing.T) {
	user := elsewhere(t)
	user.run("go", "install", module+"/cmd/ramify@latest")
	bin := user.run("go", "env", "GOBIN")
	ramify := filepath.Join(bin, "ramify")
	user.tryProgram(ramify)

	node := user.command(ramify, "serve", "--listen", "127.0.0.1:0", "--http", "off")
	output, err := node.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := node.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Wait() })
	ready, _ := bufio.NewReader(output).ReadString('\n')
	contains(t, "the node's output", ready, "ready")

	manual := page.Read(t, "docs/go.md")
	save := func(block int, name string) {
		if err := os.WriteFile(filepath.Join(user.dir, name), []byte(manual.In("go")[block].Text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	save(0, "main.go")
	user = user.with("PATH=" + bin + ":" + os.Getenv("PATH"))
	contains(t, "the program's output", user.run("bash", "-e", "-c", manual.In("sh")[0].Text), "got hello")
	save(1, "main_test.go")
	user.run("go", "mod", "tidy")
	contains(t, "its test's output", user.run("go", "test", "-v"), "--- PASS: TestRoundTrip")
	if *cross {
		for _, arch := range []string{"amd64", "arm64"} {
			user.with("GOOS=windows", "GOARCH="+arch).run("go", "build", "-o", "hello.exe")
		}
	}
}
