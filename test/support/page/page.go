// Package page reads the manual's Markdown, for the tests that hold it to what it says.
package page

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// Top is the top of the repository, from a package directly under test/.
const Top = "../.."

// Page is one file.
type Page struct {
	// Path is from Top.
	Path string
	// Prose is all that is outside the Blocks.
	Prose  string
	Blocks []Block
}

// Block is a fenced block.
type Block struct {
	// Place is the file and the line of its opening fence.
	Place          string
	Language, Text string
}

// Read reads the file at a path from Top.
func Read(t *testing.T, path string) Page {
	t.Helper()
	text, err := os.ReadFile(Top + "/" + path)
	if err != nil {
		t.Fatal(err)
	}
	p := Page{Path: path}
	var open *Block
	for i, line := range strings.Split(string(text), "\n") {
		language, isFence := strings.CutPrefix(line, "```")
		switch {
		case isFence && open == nil:
			open = &Block{Place: fmt.Sprintf("%s:%d", path, i+1), Language: language}
		case isFence:
			p.Blocks = append(p.Blocks, *open)
			open = nil
		case open != nil:
			open.Text += line + "\n"
		default:
			p.Prose += line + "\n"
		}
	}
	if open != nil {
		t.Fatalf("%s: the block has no end", open.Place)
	}
	return p
}

// In gives the blocks in a language.
func (p Page) In(language string) (blocks []Block) {
	for _, block := range p.Blocks {
		if block.Language == language {
			blocks = append(blocks, block)
		}
	}
	return blocks
}
