package storage

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// FormatVersion is the latest format of a data directory that this build reads and writes. It reads all before it too.
	FormatVersion = 5
	// firstFormat is that of a new directory, until RaiseFormat.
	firstFormat = 1
)

// The FORMAT file is text. Its first and last lines keep their form in every
// version, so that an older build can name what it refuses.
//
//	ramify data format 1
//	file identity
//	log topology
//	crc32c a8f4d3cc
const (
	formatHeading  = "ramify data format %d\n"
	formatChecksum = "crc32c %08x\n"
)

type itemKind string

const (
	fileItem itemKind = "file"
	logItem  itemKind = "log"
	// removedItem is a log that is gone, though its files may not be yet.
	removedItem itemKind = "removed"
)

var itemKinds = []itemKind{fileItem, logItem, removedItem}

type item struct {
	kind itemKind
	name string
}

// catalog lists what the directory must hold, so that a loss is noticed.
type catalog map[item]bool

func (c catalog) names(kind itemKind) []string {
	var names []string
	for it := range c {
		if it.kind == kind {
			names = append(names, it.name)
		}
	}
	slices.Sort(names)
	return names
}

func (c catalog) encode(format int) []byte {
	var lines strings.Builder
	for _, kind := range itemKinds {
		for _, name := range c.names(kind) {
			fmt.Fprintf(&lines, "%s %s\n", kind, name)
		}
	}
	return sealCatalog(format, lines.String())
}

func sealCatalog(version int, lines string) []byte {
	text := append(fmt.Appendf(nil, formatHeading, version), lines...)
	return fmt.Appendf(text, formatChecksum, checksum(text))
}

func decodeCatalog(path string, data []byte) (c catalog, version int, err error) {
	if _, err := fmt.Sscanf(string(data), formatHeading, &version); err != nil {
		return nil, 0, corruptf(path, "it does not begin with a format version")
	}
	body := data[:max(0, len(data)-len(fmt.Sprintf(formatChecksum, 0)))]
	if string(data[len(body):]) != fmt.Sprintf(formatChecksum, checksum(body)) {
		return nil, 0, corruptf(path, "its checksum does not match (it names data format %d, and this build reads formats up to %d)",
			version, FormatVersion)
	}
	if version < firstFormat || version > FormatVersion {
		return nil, 0, fmt.Errorf("%s names data format %d, and this build reads formats up to %d: run a newer release of Ramify",
			path, version, FormatVersion)
	}
	c = catalog{}
	_, lines, _ := strings.Cut(string(body), "\n")
	for line := range strings.Lines(lines) {
		kind, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if checkName(name) != nil || !slices.Contains(itemKinds, itemKind(kind)) {
			return nil, 0, corruptf(path, "it has the line %.100q", line)
		}
		c[item{itemKind(kind), name}] = true
	}
	return c, version, nil
}

// checkName accepts one element of a path that is not hidden.
func checkName(name string) error {
	if name == "" || name[0] == '.' || strings.ContainsAny(name, "/\n\x00") {
		return fmt.Errorf("%q cannot name a file or log in the data directory", name)
	}
	return nil
}
