package jsonform

import (
	"errors"
	"fmt"
	"unicode/utf8"
)

// ErrTooMany is a list with more messages than its reader takes.
var ErrTooMany = errors.New("it has too many messages")

// SplitList cuts {"messages":[...]} into its messages, at most so many, for ParseMessage. They are parts of text.
func SplitList(text []byte, most int) (objects [][]byte, err error) {
	const form = `write {"messages":[{"body":"..."}]}`
	if !utf8.Valid(text) {
		return nil, errors.New(`it is not UTF-8, which JSON must be: give other bytes as "body_base64"`)
	}
	if !IsObject(text) {
		return nil, errors.New("it is not a JSON object: " + form)
	}
	var list []byte
	for quoted, value := range Members(text) {
		if name := Text(quoted); name != "messages" || list != nil {
			return nil, fmt.Errorf("its field %.80q is not expected: %s", name, form)
		}
		list = value
	}
	if list == nil || list[0] != '[' {
		return nil, errors.New(`it has no list of "messages": ` + form)
	}
	c := OpenCursor(list)
	defer c.Close()
	for c.More() {
		if len(objects) == most {
			return nil, ErrTooMany
		}
		objects = append(objects, c.Value())
	}
	return objects, nil
}
