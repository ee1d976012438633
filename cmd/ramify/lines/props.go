package lines

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server/door/jsonform"
)

// ParseProps reads properties typed as NAME=VALUE. A value that JSON would read as a number, a bool or a string is
// that. Any other is the string that was typed, so 5 is a number, and 02134 and "5" with its quotes are strings.
func ParseProps(typed []string) (client.Props, error) {
	props := make(client.Props, len(typed))
	for _, assignment := range typed {
		name, text, found := strings.Cut(assignment, "=")
		if !found || name == "" {
			return nil, fmt.Errorf("%.80q is not a property: write NAME=VALUE", assignment)
		}
		if _, twice := props[name]; twice {
			return nil, fmt.Errorf("property %.80q is given twice", name)
		}
		value := []byte(text)
		if !jsontext.Value(value).IsValid(jsonform.Lenient) || strings.TrimSpace(text) != text || !jsonform.IsScalar(value) {
			props[name] = text
			continue
		}
		if !utf8.Valid(value) {
			return nil, fmt.Errorf("property %.80q: %w", name, jsonform.ErrNotUTF8)
		}
		var err error
		if props[name], err = jsonform.Scalar(value); err != nil {
			return nil, fmt.Errorf("property %.80q: %w", name, err)
		}
	}
	return props, nil
}
