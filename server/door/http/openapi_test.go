package httpdoor_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v3"

	doors "github.com/ramify-mq/ramify/server/door"
	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// description is docs/openapi.yaml. Every exchange of the tests is held against it, and it notes what they have shown.
type description struct {
	Paths      map[string]struct{ Get, Post *operation }
	Components struct {
		Responses map[string]response
		Schemas   map[string]*schema
	}
	shown sync.Map
}

type operation struct {
	Parameters  []struct{ Name, In string }
	RequestBody response `yaml:"requestBody"`
	Responses   map[string]response
}

type response struct {
	Ref     string   `yaml:"$ref"`
	Codes   []string `yaml:"x-codes"`
	Content map[string]struct{ Schema *schema }
}

type schema struct {
	Ref        string `yaml:"$ref"`
	Type       string
	Required   []string
	Default    string
	Enum       []string
	Properties map[string]*schema
	Items      *schema
}

func readDescription(t *testing.T) *description {
	d := new(description)
	if err := yaml.Unmarshal(Must(os.ReadFile("../../../docs/openapi.yaml"))(t), d); err != nil {
		t.Fatal(err)
	}
	return d
}

func lastWord(path string) string { return path[strings.LastIndex(path, "/")+1:] }

func (d *description) operation(verb string) *operation {
	item := d.Paths["/v1/queues/{domain}/{name}/"+verb]
	if item.Get != nil {
		return item.Get
	}
	return item.Post
}

func (d *description) response(verb string, status int) response {
	r := d.operation(verb).Responses[strconv.Itoa(status)]
	if r.Ref != "" {
		return d.Components.Responses[lastWord(r.Ref)]
	}
	return r
}

func (d *description) check(of response, mediaType string, text []byte) error {
	content, described := of.Content[mediaType]
	if !described {
		return fmt.Errorf("nothing of type %q is described", mediaType)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	return d.match(content.Schema, "", value)
}

func (d *description) match(s *schema, place string, value any) error {
	if s.Ref != "" {
		return d.match(d.Components.Schemas[lastWord(s.Ref)], lastWord(s.Ref), value)
	}
	d.shown.Store(s, true)
	kind := ""
	switch value := value.(type) {
	case bool:
		kind = "boolean"
	case json.Number:
		kind = "integer"
	case string:
		kind = "string"
		if s.Enum != nil && !slices.Contains(s.Enum, value) {
			return fmt.Errorf("%s cannot be %q", place, value)
		}
	case []any:
		for i := 0; s.Items != nil && i < len(value); i++ {
			if err := d.match(s.Items, place, value[i]); err != nil {
				return err
			}
		}
		kind = "array"
	case map[string]any:
		if err := d.matchFields(s, place, value); err != nil {
			return err
		}
		kind = "object"
	}
	if kind != s.Type {
		return fmt.Errorf("%s is %q, and described as %q", place, kind, s.Type)
	}
	return nil
}

func (d *description) matchFields(s *schema, place string, object map[string]any) error {
	for _, name := range s.Required {
		if object[name] == nil {
			return fmt.Errorf("%s lacks %s", place, name)
		}
	}
	if s.Properties == nil {
		return nil
	}
	for name, value := range object {
		field := s.Properties[name]
		if field == nil {
			return fmt.Errorf("%s.%s is not described", place, name)
		}
		d.shown.Store(field, true)
		if err := d.match(field, place+"."+name, value); err != nil {
			return err
		}
	}
	return nil
}

// unshown lists the codes and fields that no exchange has had.
func (d *description) unshown() (missing []string) {
	var walk func(place string, s *schema)
	walk = func(place string, s *schema) {
		if _, shown := d.shown.Load(s); !shown {
			missing = append(missing, place)
		}
		for name, field := range s.Properties {
			walk(place+"."+name, field)
		}
		if s.Items != nil && s.Items.Ref == "" {
			walk(place+"[]", s.Items)
		}
	}
	for name, s := range d.Components.Schemas {
		walk(name, s)
	}
	for code := range httpdoor.Statuses {
		// Only a cluster with older servers gives the code version, so test/upgrade shows it.
		if _, shown := d.shown.Load(string(code)); !shown && code != doors.CodeVersion {
			missing = append(missing, string(code))
		}
	}
	return missing
}

func TestTheDescriptionHasTheRoutesAndCodesOfTheServer(t *testing.T) {
	d := readDescription(t)
	statuses := map[doors.Code]int{}
	for _, route := range httpdoor.Routes {
		item := d.Paths[route.Path]
		if (item.Get != nil) != (route.Method == "GET") || (item.Post != nil) != (route.Method == "POST") {
			t.Fatalf("%s %s is not described", route.Method, route.Path)
		}
		for text := range d.operation(lastWord(route.Path)).Responses {
			status := Must(strconv.Atoi(text))(t)
			for _, code := range d.response(lastWord(route.Path), status).Codes {
				statuses[doors.Code(code)] = status
			}
		}
	}
	if d.Paths[httpdoor.CAPath].Get == nil || len(d.Paths) != len(httpdoor.Routes)+1 || !maps.Equal(statuses, httpdoor.Statuses) {
		t.Errorf("%d paths are described, with the codes %v", len(d.Paths), statuses)
	}
	manual := string(Must(os.ReadFile("../../../docs/other-languages.md"))(t))
	for code := range httpdoor.Statuses {
		if !strings.Contains(manual, "`"+string(code)+"`") {
			t.Errorf("the manual lacks the code %s", code)
		}
	}
}
