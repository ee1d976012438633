package domainfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// parse returns the root of the input's only document. Aliases are not expanded yet.
func parse(input io.Reader) (*yaml.Node, error) {
	text, err := io.ReadAll(io.LimitReader(input, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxFileBytes>>20)
	}
	// Every name and value is ASCII, so a byte of another encoding does no harm in a comment, and is refused anywhere else.
	text, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), text)
	if err != nil {
		return nil, err
	}
	documents, err := firstDocuments(text)
	switch {
	case err != nil:
		return nil, notYAML(text, err)
	case len(documents) == 0:
		return nil, errNoDomains
	case len(documents) > 1:
		return nil, errorAt(documents[1].Line, "a second YAML document starts here: put all domains in one")
	}
	return documents[0].Content[0], nil
}

// firstDocuments parses up to two.
func firstDocuments(text []byte) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); len(documents) < 2; {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	return documents, nil
}

var parsersHeading = regexp.MustCompile(`^yaml: (line \d+: )?`)

// notYAML names the line with which the mistake first appears. The parser names the one on which the enclosing mapping starts.
func notYAML(text []byte, mistake error) error {
	var ends []int
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	line := 1 + sort.Search(len(ends)-1, func(i int) bool {
		_, err := firstDocuments(text[:ends[i]])
		return err != nil && err.Error() == mistake.Error()
	})
	return errorAt(line, "this is not valid YAML, as when it is indented wrongly: %.300s", parsersHeading.ReplaceAllString(mistake.Error(), ""))
}
