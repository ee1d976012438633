package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/lines"
	"github.com/ramify-mq/ramify/cmd/ramify/pipe"
	"github.com/ramify-mq/ramify/server/door/jsonform"
)

type putFlags struct {
	connection
	messageFlags
	scheduleFlags
	id, file, topicFrom, keyFrom, keep string
	compress, json, fields             bool
	delete, waitApplied                bool
}

func newPutCommand() *cobra.Command {
	var put putFlags
	cmd := &cobra.Command{
		Use:        "put QUEUE [BODY]",
		SuggestFor: []string{"publish", "produce", "send"},
		Short:      "Put messages in a queue",
		Long: `Put BODY, a file, or else each line of standard input as it comes. A queue is made when it is
first used. QUEUE is domain/name, and a bare name is in the domain priority.

With --fields or --json, each JSON object is a message. The objects may be on a line each, indented,
or in an array.

At a bad line or a refusal it stops, and says how many messages were stored. They are always the
first ones. It exits 0 only when all are stored.`,
		Example: `  ramify put jobs hello
  ramify put fanout/orders '{"id":7}' --topic eu.paid -p total=120 -p zip=02134
  ramify put payments 'charge 7' --id order-7     # a repeat within the domain's --dedup (2m) is left out
  ramify put jobs remind --delay 10m
  ramify put state/prices 3.50 --key tea
  ramify put state/prices --key tea --delete
  ramify put stream/users --key 7 changed --wait-applied
  ramify put images --file cat.png
  tail -f app.log | ramify put broadcast/logs
  ramify put fanout/flights --fields --topic-from origin,destination < flights.jsonl
  jq .features quakes.json | ramify put quakes --props id,properties.mag
  ramify get old --json --idle 1s | ramify put new --json`,
		RunE: onQueue(put.run),
	}
	put.addFlags(cmd)
	flags := cmd.Flags()
	put.addMessageFlags(flags)
	put.addScheduleFlags(flags)
	flags.StringVar(&put.id, "id", "", "an `ID` that makes the put safe to repeat within the domain's --dedup time; further lines get ID#2, ID#3 and so on")
	flags.BoolVar(&put.delete, "delete", false, "delete the entry of a state queue that --topic and --key name; with --json or --fields, that of each object")
	flags.BoolVar(&put.waitApplied, "wait-applied", false, "at the end, wait until every coherent subscriber has applied the messages or is no longer live")
	flags.BoolVar(&put.compress, "compress", false, "compress each body with zstd; whoever gets it sees it as it was")
	flags.StringVar(&put.file, "file", "", "put `FILE` as one message, byte for byte; - is standard input")
	flags.BoolVar(&put.json, "json", false, "read what get --json writes")
	flags.BoolVar(&put.fields, "fields", false, "put each JSON object, and make its fields properties; a nested one is named as in user.id")
	flags.StringVar(&put.keep, "props", "", "make properties of only these `FIELD,...`; implies --fields")
	flags.StringVar(&put.topicFrom, "topic-from", "", "make the topic of these `FIELD,...`, joined with dots; implies --fields")
	flags.StringVar(&put.keyFrom, "key-from", "", "make this `FIELD` the key; implies --fields")
	return cmd
}

func (p *putFlags) run(cmd *cobra.Command, queue string) error {
	body := cmd.Flags().Args()[1:]
	if err := p.check(cmd, len(body) > 0); err != nil {
		return err
	}
	if p.delete && !p.json && !p.fields {
		// The flags are the whole message, so no input is read.
		body = []string{""}
	}
	parse, err := p.parser()
	if err != nil {
		return err
	}
	input, err := p.openInput(body)
	if err != nil {
		return err
	}
	defer input.Close()

	c, producer, err := dialAndOpen(cmd.Context(), &p.connection, func(ctx context.Context, c *client.Client) (*client.Producer, error) {
		producer, err := c.Producer(ctx, queue, client.ProducerOptions{StopAtFailure: true, Compress: p.compress})
		if err == nil && p.waitApplied {
			// There is nothing to wait for yet. A queue of the wrong mode is refused before anything is stored in it.
			err = producer.WaitApplied(ctx)
		}
		return producer, err
	})
	if err != nil {
		return err
	}
	isWhole := len(body) > 0 || p.file != ""
	if !isWhole && isTerminal(os.Stdin) {
		fmt.Fprintln(os.Stderr, "Type one message on each line, and Ctrl-D to end.")
	}
	sending := &sender{producer: producer, sent: make(chan sentLine, maxOpenPuts)}
	var text io.Reader = input
	if !isWhole {
		// A get acks what leaves its pipe, so that must have been stored first. It never repeats its input,
		// so what is a duplicate by --id is another message.
		text, err = pipe.Reader(os.Stdin, func() error { return sending.awaitStored(p.id != "") })
		if err != nil {
			return err
		}
	}
	from := p.source(text, isWhole, producer.MaxMessageSize())
	outcome := sending.send(cmd.Context(), from, parse)
	if p.waitApplied && outcome.failure == nil {
		outcome.failure = producer.WaitApplied(cmd.Context())
	}
	// Close would only wait again for the receipts that did not come.
	if outcome.unknown == 0 {
		c.Close()
	}
	outcome.failure = p.withRemedy(outcome.failure, producer.MaxMessageSize())
	if outcome.stored > outcome.duplicates {
		p.sayWhenDue()
	}
	return outcome.report(queue)
}

// withRemedy names the flag that would have taken the input.
func (p *putFlags) withRemedy(err error, maxMessageSize int) error {
	_, ownObject := errors.AsType[*jsonform.UnknownFieldError](err)
	switch {
	case ownObject:
		return fmt.Errorf("%w: to put JSON objects of your own, use --fields", err)
	case errors.Is(err, lines.ErrTooLong):
		return fmt.Errorf("the message is too large for its domain's limit of %s: split it, or raise --max-message-size", sizeText(maxMessageSize))
	case errors.Is(err, lines.ErrNotLines):
		return fmt.Errorf("%w. To put it whole, as one message, use --file", err)
	case errors.Is(err, lines.ErrTooManyFields):
		return fmt.Errorf("%w: name those that filters need with --props, as in --props id,user.name. The body keeps all", err)
	}
	return err
}

func (p *putFlags) check(cmd *cobra.Command, hasBody bool) error {
	given := cmd.Flags().Changed
	p.fields = p.fields || given("topic-from") || given("key-from") || given("props")
	deletesOne := p.delete && !p.json && !p.fields
	switch {
	case deletesOne && (hasBody || given("file")):
		return usageErrorf("a delete has no body: name its entry with --key or --topic, and leave out BODY and --file")
	case deletesOne && p.topic == "" && p.key == "":
		return usageErrorf("--delete must name its entry, and has neither a topic nor a key: give --key or --topic")
	case given("file") && hasBody:
		return usageErrorf("give a BODY or --file, not both")
	case p.json && p.fields:
		return usageErrorf("--json reads whole messages, so it cannot go with --fields, --props, --topic-from or --key-from")
	case strings.Contains(p.keep, "="):
		return usageErrorf("--props takes the names of fields: to set a property, write -p NAME=VALUE")
	case given("topic") && given("topic-from"):
		return usageErrorf("give --topic or --topic-from, not both")
	case given("delay") && given("at"):
		return usageErrorf("give --delay or --at, not both")
	case given("key") && given("key-from"):
		return usageErrorf("give --key or --key-from, not both")
	}
	return nil
}

func (p *putFlags) openInput(body []string) (io.ReadCloser, error) {
	switch {
	case len(body) > 0:
		return io.NopCloser(strings.NewReader(body[0])), nil
	case p.file == "" || p.file == "-":
		return io.NopCloser(os.Stdin), nil
	}
	file, err := os.Open(p.file)
	return file, asUsage(err)
}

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
		if p.delete {
			m.Body, m.Props, m.Delete = nil, nil, true
		}
		p.schedule(&m)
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
