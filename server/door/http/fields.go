package httpdoor

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/server/door"
	"github.com/ramify-mq/ramify/server/door/jsonform"
)

// fields is the fields that a request may have, by name. They are read by hand because encoding/json would take a name
// in any case, take the last of two, change text that it cannot read, and word its errors in Go's terms.
type fields map[string]field

// field reads a valid JSON value, and reports whether it is of the kind that is wanted.
type field struct {
	wanted string
	read   func(value []byte) bool
}

func text(into *string) field {
	return field{"a string", func(value []byte) bool {
		if value[0] == '"' {
			*into = jsonform.Text(value)
		}
		return value[0] == '"'
	}}
}

// plain is for the values that encoding/json reads as they are meant.
func plain(into any, wanted string) field {
	return field{wanted, func(value []byte) bool { return json.Unmarshal(value, into) == nil }}
}

// duration is a field that need not be given.
type duration struct {
	time.Duration
	given bool
}

func (d *duration) field() field {
	return field{`a duration such as "30s", "500ms" or "2m"`, func(value []byte) bool {
		if value[0] != '"' {
			return false
		}
		var err error
		d.Duration, err = time.ParseDuration(jsonform.Text(value))
		d.given = true
		return err == nil
	}}
}

func (d duration) check(field string, least, most time.Duration) error {
	if d.given && (d.Duration < least || d.Duration > most) {
		return door.Refuse(door.CodeInvalid, "a %q of %v is out of range: choose from %v to %v", field, d.Duration, least, most)
	}
	return nil
}

// readFields reads a body of at most so many bytes. A field that is absent or null keeps its value, and the body may be empty.
func (x *exchange) readFields(most int, known fields) error {
	body, err := x.readBody(most)
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return err
	}
	if err := checkJSON(body); err != nil {
		return err
	}
	var seen []string
	for quoted, value := range jsonform.Members(body) {
		name := jsonform.Text(quoted)
		switch f, ok := known[name]; {
		case !ok:
			return door.Refuse(door.CodeInvalid, "the request has no field %.80q, only %s", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		case slices.Contains(seen, name):
			return door.Refuse(door.CodeInvalid, "%q is given twice", name)
		case value[0] != 'n' && !f.read(value):
			return door.Refuse(door.CodeInvalid, "%q must be %s, not %.40s", name, f.wanted, value)
		}
		seen = append(seen, name)
	}
	return nil
}

// checkJSON returns nil if a body is one JSON object, and otherwise says where the fault is.
func checkJSON(body []byte) error {
	start := bytes.TrimLeft(body, jsonform.Space)
	if len(start) == 0 {
		return door.Refuse(door.CodeInvalid, "the request has no body: send a JSON object")
	}
	if !bytes.HasPrefix(start, []byte("{")) {
		return door.Refuse(door.CodeInvalid, "the request's body must be a JSON object in UTF-8, and it starts with %.20q", start)
	}
	if json.Valid(body) {
		if err := jsonform.CheckText(body); err != nil {
			return door.Refuse(door.CodeInvalid, "the request cannot be read: %v", err)
		}
		return nil
	}
	// Unlike a decoder, Unmarshal finds the fault without a copy of the body.
	syntax, _ := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(struct{})))
	if syntax == nil || strings.Contains(syntax.Error(), "unexpected end") {
		return door.Refuse(door.CodeInvalid, "the request's JSON ends too soon: a quote, a bracket or a brace is not closed")
	}
	return door.Refuse(door.CodeInvalid, "the request is not valid JSON from byte %d on, where it has %.20q", syntax.Offset, body[max(syntax.Offset-1, 0):])
}
