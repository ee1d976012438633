package primary

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing"
)

// subjectTable has the subjects of one kind that have subscribers, by name. The zero value is ready.
type subjectTable struct {
	entries map[string]*subjectEntry
	// names is in no order. It is a list so that one quick copy can take it out of the loop.
	names []string
}

type subjectEntry struct {
	// classes has two only for the empty name, whose filter differs between releases.
	classes []*routing.Class
	// position is the name's place in the subjectTable's list.
	position int
}

func (r *subjectTable) add(name string, class *routing.Class) {
	if r.entries == nil {
		r.entries = map[string]*subjectEntry{}
	}
	entry := r.entries[name]
	if entry == nil {
		entry = &subjectEntry{position: len(r.names)}
		r.entries[name] = entry
		r.names = append(r.names, name)
	}
	entry.classes = append(entry.classes, class)
}

func (r *subjectTable) remove(name string, class *routing.Class) {
	entry := r.entries[name]
	entry.classes = slices.DeleteFunc(entry.classes, func(other *routing.Class) bool { return other == class })
	if len(entry.classes) > 0 {
		return
	}
	last := len(r.names) - 1
	moved := r.names[last]
	r.names[entry.position] = moved
	r.entries[moved].position = entry.position
	r.names = slices.Delete(r.names, last, last+1)
	delete(r.entries, name)
}

func (r *subjectTable) subscribers(name string) (count int) {
	if entry := r.entries[name]; entry != nil {
		for _, class := range entry.classes {
			count += class.Consumers
		}
	}
	return count
}

// subjectOf returns nil for subscribers that want anything but exactly one subject.
func subjectOf(interest wire.Interest) *wire.Subject {
	subject, ok := wire.SubjectOf(interest.Filter)
	if !ok || interest != (wire.Interest{Filter: interest.Filter}) {
		return nil
	}
	return &subject
}
