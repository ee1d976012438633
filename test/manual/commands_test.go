//go:build unix

package manual

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/test/support/page"
	"github.com/ramify-mq/ramify/test/support/program"
)

var (
	all       = flag.Bool("all", false, "also run the recipes and the README's commands")
	libraries = flag.Bool("libraries", false, "also run the programs of the README and of tracing, which need a built sdk/js, and python3 with websockets, msgpack and opentelemetry-sdk")
)

func TestMain(m *testing.M) { program.Main(m, nil) }

func TestCommandsPrintWhatIsShown(t *testing.T) {
	t.Parallel()
	run := func(name string, plain bool, steps func(*shell)) {
		t.Run(name, func(t *testing.T) {
			if !plain && !*all {
				t.Skip("it needs -all")
			}
			t.Parallel()
			steps(newShell(t))
		})
	}
	for name, plain := range map[string]bool{"start": true, "streams": true, "coherence": true, "crowd": false, "cache": false, "failover": false} {
		run(name, plain, func(s *shell) { s.follow(page.Read(s.t, "docs/"+name+".md")) })
	}

	readme := page.Read(t, "README.md").In("sh")
	demo, tests, _ := strings.Cut(readme[0].Text, "\n")
	if tests != "go test ./...\n" {
		t.Errorf("%s: the second command is %q, which is not the one that runs these tests", readme[0].Place, tests)
	}
	run("demo", false, func(s *shell) { s.paste(readme[0].Place, demo, "Every count was checked. …") })
	run("readme", false, func(s *shell) {
		first, second, _ := strings.Cut(readme[1].Text, "# in one terminal")
		s.paste(readme[1].Place, first+"&", "ready node …")
		s.paste(readme[1].Place, second+"kill $!; wait", "hello")
	})
}

func TestTheReadmesProgramsWorkTogether(t *testing.T) {
	if !*libraries {
		t.Skip("it needs -libraries")
	}
	t.Parallel()
	s, readme := newShell(t), page.Read(t, "README.md")
	for language, name := range map[string]string{"go": "put.go", "python": "work.py", "js": "follow.mjs"} {
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(readme.In(language)[0].Text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s.paste(readme.Path, "ramify serve &\nnode=$!", "ready node …")
	s.paste(readme.Path, `export RAMIFY_TOKEN=$(ramify invite client)
		mkdir "$TMPDIR/node_modules"
		ln -s "$PWD/sdk/js" "$TMPDIR/node_modules/ramify"
		node "$TMPDIR/follow.mjs" &
		follower=$!
		PYTHONPATH=sdk/python/src python3 -B "$TMPDIR/work.py" &
		worker=$!
		go run "$TMPDIR/put.go"`, "HELLO")
	s.paste(readme.Path, "kill $follower $worker $node; wait", "")
}
