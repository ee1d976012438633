// Package test holds the tests that span packages.
package test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/ramify-mq/ramify/"

func architecture(t *testing.T) string {
	page, err := os.ReadFile("../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

// layers is the packages in each row of the page's table, top first.
type layers [][]string

func readLayers(t *testing.T) (rows layers) {
	_, section, _ := strings.Cut(architecture(t), "\n## Packages\n")
	for _, row := range regexp.MustCompile("(?m)^\\| `(.+?)` \\|").FindAllStringSubmatch(section, -1) {
		rows = append(rows, strings.Split(row[1], "`, `"))
	}
	return rows
}

// rowOf gives a package that is not listed the row of the directory above it.
func (rows layers) rowOf(name string) int {
	if row := slices.IndexFunc(rows, func(row []string) bool { return slices.Contains(row, name) }); row >= 0 {
		return row
	}
	if slash := strings.LastIndex(name, "/"); slash >= 0 {
		return rows.rowOf(name[:slash])
	}
	return -1
}

func goList(t *testing.T, args ...string) []string {
	out, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func TestAPackageImportsOnlyFromBelow(t *testing.T) {
	rows := readLayers(t)
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...") {
		paths := strings.Fields(line)
		name := strings.TrimPrefix(paths[0], module)
		if name == "test" || strings.HasPrefix(name, "test/") {
			continue
		}
		if rows.rowOf(name) < 0 {
			t.Errorf("%s has no row in the table of docs/architecture.md", name)
		}
		for _, path := range paths[1:] {
			imported, ours := strings.CutPrefix(path, module)
			if ours && rows.rowOf(imported) <= rows.rowOf(name) && !strings.HasPrefix(imported, name+"/") {
				t.Errorf("%s imports %s, which is not below it", name, imported)
			}
		}
	}
}

func TestEveryFileAndPackageThatTheArchitectureNamesExists(t *testing.T) {
	paths := slices.Concat(readLayers(t)...)
	for _, file := range regexp.MustCompile("`(\\S+\\.go)`").FindAllStringSubmatch(architecture(t), -1) {
		paths = append(paths, file[1])
	}
	for _, path := range paths {
		if _, err := os.Stat("../" + path); err != nil {
			t.Error(err)
		}
	}
}

func TestTheFoundationsImportNothingElseOfOurs(t *testing.T) {
	for _, path := range goList(t, "-deps", module+"internal/...") {
		if name, ours := strings.CutPrefix(path, module); ours && !strings.HasPrefix(name, "internal/") {
			t.Errorf("a package of internal imports %s", name)
		}
	}
}
