package main

import (
	"cmp"
	"maps"
	"os"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/lines"
)

// messageFlags is what put and request say of a message, beside its body.
type messageFlags struct {
	topic, key string
	urgent     bool
	typedProps []string
}

func (m *messageFlags) addMessageFlags(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&m.typedProps, "prop", "p", nil, "a property, as `NAME=VALUE`: 5, 2.5 and true have their types, and all else is a string")
	flags.StringVar(&m.topic, "topic", "", "the `TOPIC`: words with dots between them")
	flags.StringVar(&m.key, "key", "", "the `KEY`")
	flags.BoolVar(&m.urgent, "urgent", false, "go before every waiting message that is not urgent")
}

type parseFunc func(text []byte) (client.Message, error)

// parser returns what makes a message of each text. What the flags say replaces what the text says.
func (p *putFlags) parser() (parseFunc, error) {
	props, err := lines.ParseProps(p.typedProps)
	if err != nil {
		return nil, asUsage(err)
	}
	parse := func(text []byte) (client.Message, error) { return client.Message{Body: text}, nil }
	if p.fields {
		parse = (&lines.Fields{TopicFrom: splitList(p.topicFrom), KeyFrom: p.keyFrom, Keep: splitList(p.keep)}).Parse
	} else if p.json {
		parse = lines.ParseMessage
	}
	count, trail := 0, os.Getenv(trailVariable)
	return func(text []byte) (client.Message, error) {
		m, err := parse(text)
		if err != nil {
			return m, err
		}
		m.Topic, m.Key, m.Urgent = cmp.Or(p.topic, m.Topic), cmp.Or(p.key, m.Key), p.urgent || m.Urgent
		count++
		if p.id != "" {
			m.ID, m.Trail = nthID(p.id, count), cmp.Or(m.Trail, trail)
		}
		if m.Props == nil {
			m.Props = props
		} else {
			maps.Copy(m.Props, props)
		}
		return m, nil
	}, nil
}

// nthID gives each message of an input an ID of its own, and the same one when the input is put again.
func nthID(id string, nth int) string {
	if nth == 1 {
		return id
	}
	return id + "#" + strconv.Itoa(nth)
}
