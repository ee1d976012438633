package ws

import (
	"iter"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/server/door"
)

// request is a frame that a client has sent. Its op takes each field that it knows, and then calls check.
type request struct {
	format format
	op     string
	// id is 0 if the frame has none.
	id uint64
	// fields has those that are not null.
	fields []field
	// size is about the memory of the frame once it is decoded, and charge has that if it is large.
	size   int
	charge door.Charge
	// err is the first fault that has been found.
	err error
}

type field struct {
	name  string
	value []byte
	taken bool
}

// nextRequest reads a frame. It returns nil after one of WebSocket's own, and an error for one that cannot be answered.
func (c *conn) nextRequest() (*request, error) {
	defer c.in.upload.end(&c.door.uploads)
	payload, err := c.in.next()
	if payload == nil {
		return nil, err
	}
	values, err := c.format.check(payload)
	if err != nil {
		return nil, door.Refuse(door.CodeInvalid, "the frame cannot be read: %v", err)
	}
	r := &request{format: c.format, size: cap(payload) + values*valueBytes, charge: door.Charge{Account: c.door.incoming}}
	err = r.split(payload)
	if err == nil && r.size > freeBytes && r.op != "settle" {
		err = r.chargeTo(c)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// split finds the fields of a frame that has been checked, and takes its op and id.
func (r *request) split(frame []byte) error {
	for name, value := range r.format.members(frame) {
		switch {
		case len(r.fields) == maxFields:
			return door.Refuse(door.CodeInvalid, "the frame has more than %d fields", maxFields)
		case r.has(name):
			return door.Refuse(door.CodeInvalid, "%.40q is given twice", name)
		case r.format.kindOf(value) != null:
			r.fields = append(r.fields, field{name: name, value: value})
		}
	}
	r.need("op")
	r.op = r.text("op")
	r.id = uint64(r.integer("id", 1, maxID))
	return r.err
}

func (r *request) fail(format string, args ...any) {
	if r.err == nil {
		r.err = door.Refuse(door.CodeInvalid, format, args...)
	}
}

// check returns the first fault of the fields that were taken, or refuses one that was not.
func (r *request) check() error {
	for _, f := range r.fields {
		if !f.taken {
			// A misspelt field is the likely cause of any other fault.
			return door.Refuse(door.CodeInvalid, "%q has no field %.40q", r.op, f.name)
		}
	}
	return r.err
}

func (r *request) has(name string) bool {
	return slices.ContainsFunc(r.fields, func(f field) bool { return f.name == name })
}

func (r *request) need(names ...string) {
	for _, name := range names {
		if !r.has(name) {
			r.fail("the frame needs the field %q", name)
		}
	}
}

// take returns a field's encoded value, or nil if it is not given.
func (r *request) take(name string) []byte {
	for i := range r.fields {
		if f := &r.fields[i]; f.name == name {
			f.taken = true
			return f.value
		}
	}
	return nil
}

// scalar returns nil for a field that is not given.
func (r *request) scalar(name string) any {
	value := r.take(name)
	if value == nil {
		return nil
	}
	scalar, err := r.format.scalar(value)
	if err != nil {
		r.fail("%q: %v", name, err)
	}
	return scalar
}

func (r *request) text(name string) string {
	scalar := r.scalar(name)
	text, ok := textOf(scalar)
	if !ok && scalar != nil {
		r.fail("%q must be a string", name)
	}
	return text
}

func textOf(scalar any) (text string, ok bool) {
	if binary, ok := scalar.([]byte); ok {
		return string(binary), true
	}
	text, ok = scalar.(string)
	return text, ok
}

func (r *request) flag(name string) bool {
	scalar := r.scalar(name)
	flag, ok := scalar.(bool)
	if !ok && scalar != nil {
		r.fail("%q must be true or false", name)
	}
	return flag
}

// integer is 0 for a field that is not given.
func (r *request) integer(name string, least, most int64) int64 {
	scalar := r.scalar(name)
	integer, ok := integerOf(scalar)
	if scalar != nil && (!ok || integer < least || integer > most) {
		r.fail("%q must be a whole number from %d to %d", name, least, most)
		return 0
	}
	return integer
}

// integerOf also takes a whole float, which is all that some languages have.
func integerOf(scalar any) (integer int64, ok bool) {
	if float, ok := scalar.(float64); ok {
		return int64(float), float == math.Trunc(float) && math.Abs(float) <= maxID
	}
	integer, ok = scalar.(int64)
	return integer, ok
}

func (r *request) duration(name string, least, most time.Duration) time.Duration {
	return time.Duration(r.integer(name, least.Milliseconds(), most.Milliseconds())) * time.Millisecond
}

// list yields the encoded items of a field, up to a limit.
func (r *request) list(name string, most int) iter.Seq2[int, []byte] {
	value := r.take(name)
	return func(yield func(int, []byte) bool) {
		if value == nil {
			return
		}
		if r.format.kindOf(value) != list {
			r.fail("%q must be a list", name)
			return
		}
		index := 0
		for item := range r.format.items(value) {
			if index == most {
				r.fail("%q has more than %d items, which is the limit", name, most)
			}
			if index == most || !yield(index, item) {
				return
			}
			index++
		}
	}
}

func (r *request) tags(name string) (tags []uint64) {
	for _, item := range r.list(name, serviceAllowance.window) {
		scalar, _ := r.format.scalar(item)
		tag, ok := integerOf(scalar)
		if !ok || tag < 1 {
			r.fail("%q must be a list of the tags of deliveries", name)
		}
		tags = append(tags, uint64(tag))
	}
	return tags
}

// from reads a listener's start: a cursor, a position, or an offset as a number.
func (r *request) from() driver.From {
	scalar := r.scalar("from")
	if scalar == nil {
		return driver.From{}
	}
	text, ok := textOf(scalar)
	if !ok {
		text = strconv.FormatInt(r.integer("from", 0, math.MaxInt64), 10)
	}
	from, err := driver.ParseFrom(text)
	if err != nil {
		r.fail(`"from": %v`, err)
	}
	return from
}

// keepCharge hands the frame's memory to a caller that keeps its messages, and must release it.
func (r *request) keepCharge() *door.Charge {
	kept := r.charge
	r.charge = door.Charge{}
	return &kept
}
