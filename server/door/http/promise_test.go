package httpdoor_test

import (
	"fmt"
	"slices"
	"testing"

	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	"github.com/ramify-mq/ramify/test/support/listing"
)

// The other tests hold the server to the description, and this one holds the description to what has been promised.
func TestTheRoutesAndTheirFieldsArePromised(t *testing.T) {
	d := readDescription(t)
	promised := []string{"ca is GET " + httpdoor.CAPath}
	for _, route := range httpdoor.Routes {
		verb := lastWord(route.Path)
		operation := d.operation(verb)
		promised = append(promised, fmt.Sprint(verb, " is ", route.Method, " ", route.Path))
		for _, parameter := range operation.Parameters {
			promised = append(promised, fmt.Sprint(verb, " takes the ", parameter.In, " ", parameter.Name))
		}
		for _, content := range operation.RequestBody.Content {
			promised = d.appendFields(promised, verb+" takes ", content.Schema, false)
		}
		for mediaType, content := range d.response(verb, 200).Content {
			promised = d.appendFields(append(promised, verb+" answers as "+mediaType), verb+" answers ", content.Schema, true)
		}
	}
	promised = d.appendFields(promised, "a failure has ", d.Components.Schemas["Failure"], true)
	for code, status := range httpdoor.Statuses {
		promised = append(promised, fmt.Sprint("code ", code, " has status ", status))
	}
	listing.Check(t, "testdata/routes.txt", promised)
}

// appendFields says of an answer's field whether it is always there, and of a request's whether it may be left out.
func (d *description) appendFields(lines []string, place string, s *schema, isAnswer bool) []string {
	s = d.resolve(s)
	if s.Items != nil {
		return d.appendFields(lines, place+"[]", s.Items, isAnswer)
	}
	for name, field := range s.Properties {
		path := place + "." + name
		lines = append(lines, path+" "+d.resolve(field).Type)
		switch required := slices.Contains(s.Required, name); {
		case isAnswer && required:
			lines = append(lines, path+" always")
		case !isAnswer && field.Default != "":
			lines = append(lines, path+" by default "+field.Default)
		case !isAnswer && !required:
			lines = append(lines, path+" optionally")
		}
		lines = d.appendFields(lines, path, field, isAnswer)
	}
	return lines
}

func (d *description) resolve(s *schema) *schema {
	if s.Ref != "" {
		return d.Components.Schemas[lastWord(s.Ref)]
	}
	return s
}
