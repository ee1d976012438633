//go:build unix

package manual

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/test/support/page"
)

func TestTheTracingRecipeQuotesItsPrograms(t *testing.T) {
	recipe := page.Read(t, tracingPage)
	for language, name := range map[string]string{"go": "main.go", "python": "worker.py"} {
		program, err := os.ReadFile(filepath.Join(page.Top, "examples/tracing", name))
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range recipe.In(language) {
			if !strings.Contains(string(program), block.Text) {
				t.Errorf("%s is not a part of %s", block.Place, name)
			}
		}
	}
}

func TestATraceGoesOnFromGoToPython(t *testing.T) {
	if !*libraries {
		t.Skip("it needs -libraries")
	}
	t.Parallel()
	s, commands := newShell(t), page.Read(t, tracingPage).In("sh")[0]
	s.paste(commands.Place, "ramify serve &\nnode=$!", "ready node …")
	s.paste(commands.Place, "export PYTHONPATH=sdk/python/src PYTHONDONTWRITEBYTECODE=1\n{\n"+commands.Text+`} >"$TMPDIR/spans"`, "packing one teapot")
	// A message without a usable context must not stop the worker.
	s.paste(commands.Place, `ramify put orders spoon --prop traceparent=7
		python3 examples/tracing/worker.py >>"$TMPDIR/spans"`, "packing spoon")
	s.paste(commands.Place, "kill $node; wait", "")

	var sent struct {
		SpanContext struct{ TraceID, SpanID string }
	}
	var processed, unrelated struct {
		Context struct {
			TraceID string `json:"trace_id"`
		}
		ParentID string `json:"parent_id"`
	}
	printed, err := os.ReadFile(filepath.Join(s.dir, "spans"))
	if err != nil {
		t.Fatal(err)
	}
	spans := json.NewDecoder(strings.NewReader(string(printed)))
	for _, span := range []any{&sent, &processed, &unrelated} {
		if err := spans.Decode(span); err != nil {
			t.Fatalf("%v in:\n%s", err, printed)
		}
	}
	if processed.Context.TraceID != "0x"+sent.SpanContext.TraceID || processed.ParentID != "0x"+sent.SpanContext.SpanID {
		t.Errorf("Python's span %+v is not a child of Go's %+v", processed, sent)
	}
	if unrelated.ParentID != "" || unrelated.Context.TraceID == processed.Context.TraceID {
		t.Errorf("a message without a context has the span %+v", unrelated)
	}
}
