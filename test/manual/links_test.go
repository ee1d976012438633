// Package manual holds the README and docs/ to what they say: links lead somewhere, Go code compiles,
// and commands print what is shown after them.
package manual

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/test/support/page"
)

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// allPages begins with the README.
func allPages(t *testing.T) []page.Page {
	pages := []page.Page{page.Read(t, "README.md"), page.Read(t, "CONTRIBUTING.md"), page.Read(t, "CHANGELOG.md")}
	files, err := os.ReadDir(page.Top + "/docs")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		if path.Ext(file.Name()) == ".md" {
			pages = append(pages, page.Read(t, "docs/"+file.Name()))
		}
	}
	return pages
}

// anchors are those that GitHub gives to headings.
func anchors(p page.Page) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(p.Prose, -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, p := range append(allPages(t), page.Read(t, "examples/board/README.md")) {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.Prose, ""), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(match[1], "#")
			target := p.Path
			if file != "" {
				target = path.Join(path.Dir(p.Path), file)
			}
			if _, err := os.Stat(page.Top + "/" + target); err != nil {
				t.Errorf("%s links to %s, which is not there", p.Path, match[1])
			} else if anchor != "" && !slices.Contains(anchors(page.Read(t, target)), anchor) {
				t.Errorf("%s links to %s, and that page has no such heading", p.Path, match[1])
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	pages := allPages(t)
	_, index, _ := strings.Cut(pages[0].Prose, "\n## Manual\n")
	for _, p := range pages[1:] {
		if !strings.Contains(index, "("+p.Path+")") {
			t.Errorf("%s is not listed", p.Path)
		}
	}
}
