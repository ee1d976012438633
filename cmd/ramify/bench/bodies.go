package bench

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/ramify-mq/ramify/cmd/ramify/lines"
)

// maxTextBytes is how much of a file is used for bodies, and bounds each of its lines.
const maxTextBytes = 64 << 20

// readBodies returns a file's first lines, each with a line feed, however the file was saved. Without a path it returns nil.
func readBodies(path string) (text []byte, err error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--bodies: %w", err)
	}
	defer file.Close()
	for reader := lines.NewReader(file, maxTextBytes); len(text) < maxTextBytes; {
		line, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("--bodies %s, line %d: %w", path, reader.Number(), err)
		}
		text = append(append(text, line...), '\n')
	}
	if len(text) == 0 {
		return nil, fmt.Errorf("--bodies %s has no lines: give a file with a sample of your messages", path)
	}
	return text, nil
}
