package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// table is Markdown. In the manual it stands between <!-- name --> and <!-- end -->.
type table struct{ name, text string }

const endMarker = "<!-- end -->"

// tablesOf leaves out those that have no results.
func tablesOf(saved results) (tables []table) {
	add := func(name string, draw func(results) string, groups ...string) {
		if conditions := saved.conditions(groups); conditions != "" {
			tables = append(tables, table{name, draw(saved) + "\n" + conditions})
		}
	}
	add("workloads", workloadsTable, namesOf(workloads)...)
	add("streams", streamsTable, "streams")
	add("links", linksTable, "links")
	add("users", usersTable, "users")
	add("scale", scaleTable, "scale")
	add("overload", overloadTable, "overload")
	add("lossy", lossyTable, "lossy")
	add("sizing", sizingTable, "sizing")
	add("replay", replayTable, "replay")
	return tables
}

// conditions says how and where some groups were measured: in one line, unless they differ.
func (saved results) conditions(groups []string) (text string) {
	measuredSo, versions := map[string][]string{}, map[string]bool{}
	for _, name := range groups {
		record, found := saved[name]
		if !found {
			continue
		}
		rounds := 0
		for _, runs := range record.Runs {
			rounds = len(runs)
			for _, r := range runs {
				versions[r.Version] = true
			}
		}
		how := fmt.Sprintf("Median (lowest to highest) of %d × %v s, on %s.", rounds, record.Seconds, record.Machine)
		measuredSo[how] = append(measuredSo[how], name)
	}
	for _, how := range slices.Sorted(maps.Keys(measuredSo)) {
		if len(measuredSo) > 1 {
			text += "`" + strings.Join(measuredSo[how], "`, `") + "`: "
		}
		text += how + "\n"
	}
	delete(versions, "")
	if len(versions) > 0 {
		text += "Peers: " + strings.Join(slices.Sorted(maps.Keys(versions)), ", ") + ".\n"
	}
	return text
}

type grid struct{ strings.Builder }

func newGrid(headings ...string) *grid {
	g := &grid{}
	g.add(headings...)
	g.add(slices.Repeat([]string{"---"}, len(headings))...)
	return g
}

func (g *grid) add(cells ...string) { g.WriteString("| " + strings.Join(cells, " | ") + " |\n") }

// rewriteManual keeps the manual's own version of a table that is not among these, and the chart with the workloads' table.
func rewriteManual(path string, tables []table, chart []byte) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	manual := string(data)
	for _, t := range tables {
		marker := "<!-- " + t.name + " -->"
		before, rest, _ := strings.Cut(manual, marker)
		old, after, found := strings.Cut(rest, endMarker)
		if !found || strings.Contains(old, "<!--") {
			return fmt.Errorf("%s lacks %s, followed by %s", path, marker, endMarker)
		}
		manual = before + marker + "\n" + t.text + endMarker + after
	}
	if slices.ContainsFunc(tables, func(t table) bool { return t.name == "workloads" }) {
		if err := replaceFile(filepath.Join(filepath.Dir(path), chartName), chart); err != nil {
			return err
		}
	}
	return replaceFile(path, []byte(manual))
}
