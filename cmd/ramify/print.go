package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// printable escapes, as Go would, any character of a user's text that could act on a terminal or break a table.
func printable(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

// printableLines is printable for a text that may have several lines.
func printableLines(text string) string {
	parts := strings.Split(text, "\n")
	for i, part := range parts {
		parts[i] = printable(part)
	}
	return strings.Join(parts, "\n")
}

// table is rows of cells, to be lined up in columns.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t table) String() string {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range t {
		for _, cell := range row {
			fmt.Fprint(columns, printable(cell), "\t")
		}
		fmt.Fprintln(columns)
	}
	columns.Flush()
	var out strings.Builder
	for line := range strings.Lines(aligned.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return out.String()
}

// show prints a view on standard output: as JSON, or as draw makes it for people.
func show[View any](view View, asJSON bool, draw func(View) string) error {
	if !asJSON {
		_, err := io.WriteString(os.Stdout, draw(view))
		return err
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(view)
}

type integer interface{ ~int | ~int64 | ~uint64 }

func commas[N integer](n N) string { return humanize.Comma(int64(n)) }

func sizeText[N integer](bytes N) string { return humanize.IBytes(uint64(bytes)) }

// counted writes a number with its noun, which takes a plain s.
func counted[N integer](n N, noun string) string {
	return commas(n) + " " + noun + textIf(n != 1, "s")
}

// joinNotes joins the notes that are not empty with commas.
func joinNotes(notes ...string) string {
	return strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), ", ")
}

func textIf(wanted bool, text string) string {
	if !wanted {
		return ""
	}
	return text
}
