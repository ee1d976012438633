package httpdoor

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/server/door/jsonform"
)

// fields is those that a request may have. encoding/json would take a name in any case and the last of two,
// change text that it cannot read, and word its errors in Go's terms.
type fields map[string]field

// field reads a valid JSON value, and reports whether it is of the kind that is wanted.
type field struct {
	wanted string
	read   func(value []byte) bool
}

func text(into *string) field {
	return field{"a string", func(value []byte) bool {
		if value[0] == '"' {
			*into = jsonform.Unquote(value)
		}
		return value[0] == '"'
	}}
}

func integer(into *int) field {
	return field{"a whole number of up to 64 bits", func(value []byte) bool {
		var err error
		*into, err = strconv.Atoi(string(value))
		return err == nil
	}}
}

func boolean(into *bool) field {
	return field{"true or false", func(value []byte) bool { return json.Unmarshal(value, into) == nil }}
}

func leaseList(into *[]string) field {
	return field{"a list of leases, which are strings", func(value []byte) bool { return json.Unmarshal(value, into) == nil }}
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
		d.Duration, err = time.ParseDuration(jsonform.Unquote(value))
		d.given = true
		return err == nil
	}}
}

func (d duration) check(field string, least, most time.Duration) error {
	if d.given && (d.Duration < least || d.Duration > most) {
		return refuse(codeInvalid, "a %q of %v is out of range: choose from %v to %v", field, d.Duration, least, most)
	}
	return nil
}

// readFields leaves a field as it is if it is absent or null, and all if there is no body.
func (g *Gateway) readFields(x *exchange, most int, known fields) error {
	body, err := g.readBody(x, most)
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return err
	}
	if err := checkJSON(body); err != nil {
		return err
	}
	var seen []string
	for name, value := range jsonform.Members(body) {
		switch f, ok := known[name]; {
		case !ok:
			return refuse(codeInvalid, "the request has no field %.80q, only %s", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		case slices.Contains(seen, name):
			return refuse(codeInvalid, "%q is given twice", name)
		case value[0] != 'n' && !f.read(value):
			return refuse(codeInvalid, "%q must be %s, not %.40s", name, f.wanted, value)
		}
		seen = append(seen, name)
	}
	return nil
}

// checkJSON holds that a body is one JSON object, and otherwise says where it is not.
func checkJSON(body []byte) error {
	if start := bytes.TrimLeft(body, " \t\r\n"); len(start) == 0 {
		return refuse(codeInvalid, "the request has no body: send a JSON object")
	} else if !bytes.HasPrefix(start, []byte("{")) {
		return refuse(codeInvalid, "the request's body must be a JSON object in UTF-8, and it starts with %.20q", start)
	}
	if json.Valid(body) {
		if err := jsonform.CheckText(body); err != nil {
			return refuse(codeInvalid, "the request cannot be read: %v", err)
		}
		return nil
	}
	// Unlike a decoder, Unmarshal finds the fault without a copy of the body.
	syntax, _ := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(struct{})))
	if syntax == nil || strings.Contains(syntax.Error(), "unexpected end") {
		return refuse(codeInvalid, "the request's JSON ends too soon: a quote, a bracket or a brace is not closed")
	}
	return refuse(codeInvalid, "the request is not valid JSON from byte %d on, where it has %.20q", syntax.Offset, body[max(syntax.Offset-1, 0):])
}
