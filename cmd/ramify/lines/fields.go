package lines

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/door/jsonform"
)

const (
	// maxKnownNameBytes and wire.MaxProps bound the names that a Fields remembers.
	maxKnownNameBytes = 128
	// maxParentBytes bounds the dotted name of an object whose fields are read. It is repeated in the name of each.
	maxParentBytes = 1 << 10
)

// ErrTooManyFields is an object with more than a message's properties can hold. Fields.Keep can choose among them.
var ErrTooManyFields = errors.New("its fields do not fit in a message's properties")

// Fields makes messages of JSON objects. The object is the body, and its strings, numbers and bools are the properties.
// A field of a nested object has the names of its parents before its own, with dots between. One goroutine uses it at a time.
type Fields struct {
	// TopicFrom names the fields that are joined with dots to make the topic, and KeyFrom the one that is the key.
	// Every object must have them.
	TopicFrom []string
	KeyFrom   string
	// Keep, unless empty, names the only fields that become properties. The name of an object stands for all that is in it.
	Keep []string

	// knownNames saves a string for each field of each object.
	knownNames map[string]string
	// sources is TopicFrom and then any KeyFrom.
	sources []string

	// The rest is of the object that is being read.
	cursor    *jsonform.Cursor
	props     client.Props
	propBytes int
	// values has the JSON of each of sources.
	values [][]byte
	// parents names the objects that have been read, so that a later field of the same name replaces all of one.
	parents map[string]bool
	path    []byte
	topic   []byte
}

// Parse takes an object that Objects has returned or IsObject has passed. The message is valid until the next call, and for as long as object is.
func (f *Fields) Parse(object []byte) (client.Message, error) {
	if f.props == nil {
		f.prepare()
	}
	clear(f.props)
	clear(f.values)
	clear(f.parents)
	f.propBytes = 0
	f.path = f.path[:0]
	f.cursor = jsonform.OpenCursor(object)
	defer f.cursor.Close()
	if err := f.readMembers(len(f.Keep) == 0); err != nil {
		return client.Message{}, err
	}
	return f.message(object)
}

func (f *Fields) prepare() {
	f.props = client.Props{}
	f.knownNames = map[string]string{}
	f.parents = map[string]bool{}
	f.sources = slices.Clone(f.TopicFrom)
	if f.KeyFrom != "" {
		f.sources = append(f.sources, f.KeyFrom)
	}
	f.values = make([][]byte, len(f.sources))
}

// readMembers reads the rest of the object that the cursor is in, whose name and a dot are in path.
func (f *Fields) readMembers(keepAll bool) error {
	parentBytes := len(f.path)
	for f.cursor.More() {
		ownName, err := jsonform.Unquote(f.cursor.Value())
		if err != nil {
			return err
		}
		f.path = append(f.path[:parentBytes], ownName...)
		name := f.name(f.path)
		if f.parents[name] {
			f.forgetObject(name)
		}
		keep := keepAll || slices.Contains(f.Keep, name)
		if f.cursor.PeekKind() == '{' && (keep || isParent(name, f.Keep) || isParent(name, f.sources)) {
			err = f.readObject(name, keep)
		} else {
			err = f.set(name, f.cursor.Value(), keep)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *Fields) readObject(name string, keep bool) error {
	if len(name) > maxParentBytes {
		return fmt.Errorf("%w: the name of %.80q, with its parents', has more than %d KiB", ErrTooManyFields, name, maxParentBytes>>10)
	}
	err := f.set(name, []byte("{}"), keep)
	if err != nil {
		return err
	}
	before := len(f.props)
	f.path = append(f.path, '.')
	f.cursor.Step()
	err = f.readMembers(keep)
	f.cursor.Step()
	if len(f.props) != before || isParent(name, f.sources) {
		f.parents[name] = true
	}
	return err
}

func (f *Fields) forgetObject(parent string) {
	delete(f.parents, parent)
	maps.DeleteFunc(f.props, func(name string, _ any) bool { return isWithin(name, parent) })
	for i, name := range f.sources {
		if isWithin(name, parent) {
			f.values[i] = nil
		}
	}
}

// set checks the limits at each field, so that an object of any size makes only so many properties.
func (f *Fields) set(name string, value []byte, keep bool) error {
	for i, source := range f.sources {
		if name == source {
			f.values[i] = value
		}
	}
	if !keep {
		return nil
	}
	if !jsonform.IsScalar(value) {
		delete(f.props, name)
		return nil
	}
	prop, err := jsonform.Scalar(value)
	if err != nil {
		return fmt.Errorf("field %.80q: %w", name, err)
	}
	f.props[name] = prop
	if len(f.props) > wire.MaxProps {
		return fmt.Errorf("%w, of which there are at most %d", ErrTooManyFields, wire.MaxProps)
	}
	f.propBytes += len(name) + len(value)
	return nil
}

func (f *Fields) message(object []byte) (client.Message, error) {
	if err := f.checkSize(); err != nil {
		return client.Message{}, err
	}
	f.topic = f.topic[:0]
	for i, name := range f.TopicFrom {
		word, err := fieldText(name, f.values[i], "topic")
		if err != nil {
			return client.Message{}, err
		}
		if i > 0 {
			f.topic = append(f.topic, '.')
		}
		f.topic = append(f.topic, word...)
	}
	m := client.Message{Body: object, Topic: string(f.topic), Props: f.props}
	if f.KeyFrom != "" {
		text, err := fieldText(f.KeyFrom, f.values[len(f.TopicFrom)], "key")
		if err != nil {
			return client.Message{}, err
		}
		m.Key = string(text)
	}
	return m, nil
}

// checkSize measures the properties only if their JSON was large enough for that to matter.
func (f *Fields) checkSize() error {
	if f.propBytes < wire.MaxPropsBytes/2 {
		return nil
	}
	var total, largest int
	var blamed string
	for name, value := range f.props {
		// Every scalar of JSON can be encoded.
		encoded, _ := driver.EncodeProps(nil, map[string]any{name: value})
		total += len(encoded)
		if len(encoded) > largest {
			largest, blamed = len(encoded), name
		}
	}
	if total > wire.MaxPropsBytes {
		return fmt.Errorf("%w, which take at most %d KiB; the longest is %.80q", ErrTooManyFields, wire.MaxPropsBytes>>10, blamed)
	}
	return nil
}

func (f *Fields) name(text []byte) string {
	name, known := f.knownNames[string(text)]
	if known {
		return name
	}
	name = string(text)
	if len(f.knownNames) < wire.MaxProps && len(name) <= maxKnownNameBytes {
		f.knownNames[name] = name
	}
	return name
}

// isWithin reports whether a dotted name is that of a field in the object parent, at any depth.
func isWithin(name, parent string) bool {
	rest, found := strings.CutPrefix(name, parent)
	return found && strings.HasPrefix(rest, ".")
}

func isParent(parent string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return isWithin(name, parent) })
}

// fieldText gives a number as it was written.
func fieldText(name string, value []byte, use string) ([]byte, error) {
	switch {
	case value == nil:
		return nil, fmt.Errorf("it has no field %.80q to make the %s from", name, use)
	case !jsonform.IsScalar(value):
		return nil, fmt.Errorf("field %.80q is null, an array or an object: the %s needs a string, a number or a bool", name, use)
	case value[0] == '"':
		return jsonform.Unquote(value)
	}
	return value, nil
}
