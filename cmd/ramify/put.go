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

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/lines"
)

type putFlags struct {
	connection
	topic, key, id, file string
	urgent, compress     bool
	typedProps           []string
	json, fields         bool
	topicFrom, keyFrom   string
}

func newPutCommand() *cobra.Command {
	var put putFlags
	cmd := &cobra.Command{
		Use:   "put QUEUE [BODY]",
		Short: "Put messages in a queue",
		Long: `Put BODY, a file, or else each line of standard input as it comes. A queue is made when it is
first used. QUEUE is domain/name, and a bare name is in the domain priority.

At a bad line or a refusal it stops, and says how many messages were stored. They are always the
first ones. It exits 0 only when all are stored.`,
		Example: `  ramify put jobs hello
  ramify put fanout/orders '{"id":7}' --topic eu.paid -p total=120 -p zip=02134
  ramify put payments 'charge 7' --id order-7     # stored once, however often it is run
  ramify put images --file cat.png
  tail -f app.log | ramify put broadcast/logs
  ramify put fanout/flights --fields --topic-from origin,destination < flights.jsonl
  ramify get old --json --idle 1s | ramify put new --json`,
		Args: arguments("QUEUE", "[BODY]"),
		RunE: put.run,
	}
	put.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringArrayVarP(&put.typedProps, "prop", "p", nil, "a property, as `NAME=VALUE`: 5, 2.5 and true have their types, and all else is a string")
	flags.StringVar(&put.topic, "topic", "", "the `TOPIC`: words with dots between them")
	flags.StringVar(&put.key, "key", "", "the `KEY`")
	flags.StringVar(&put.id, "id", "", "an `ID` that makes the put safe to repeat; further lines get ID#2, ID#3 and so on")
	flags.BoolVar(&put.urgent, "urgent", false, "go before every waiting message that is not urgent")
	flags.BoolVar(&put.compress, "compress", false, "compress each body with zstd; whoever gets it sees it as it was")
	flags.StringVar(&put.file, "file", "", "put `FILE` as one message, byte for byte; - is standard input")
	flags.BoolVar(&put.json, "json", false, "read what get --json writes")
	flags.BoolVar(&put.fields, "fields", false, "read each line as a JSON object, and make its fields properties")
	flags.StringVar(&put.topicFrom, "topic-from", "", "make the topic of these `FIELD,...`, joined with dots; implies --fields")
	flags.StringVar(&put.keyFrom, "key-from", "", "make this `FIELD` the key; implies --fields")
	return cmd
}

func (p *putFlags) run(cmd *cobra.Command, args []string) error {
	queue, err := queueArgument(args[0])
	if err != nil {
		return err
	}
	if err := p.check(cmd, len(args) > 1); err != nil {
		return err
	}
	parse, err := p.parser()
	if err != nil {
		return err
	}
	input, err := p.openInput(args[1:])
	if err != nil {
		return err
	}
	defer input.Close()

	c, producer, err := p.open(cmd.Context(), queue)
	if err != nil {
		return err
	}
	limit := producer.MaxMessageSize()
	if p.json {
		limit = lines.MaxJSONBytes(limit)
	}
	var from source = &wholeSource{input: input, limit: limit}
	if len(args) == 1 && p.file == "" {
		from = lines.NewReader(input, limit)
		if isTerminal(os.Stdin) {
			fmt.Fprintln(os.Stderr, "Type one message on each line, and Ctrl-D to end.")
		}
	}
	outcome := send(cmd.Context(), producer, from, parse)
	// Close would only wait again for the receipts that did not come.
	if outcome.unknown == 0 {
		c.Close()
	}
	return outcome.report(queue)
}

func (p *putFlags) check(cmd *cobra.Command, hasBody bool) error {
	given := cmd.Flags().Changed
	p.fields = p.fields || given("topic-from") || given("key-from")
	switch {
	case given("file") && p.file == "":
		return usageErrorf("--file is empty: give a path, or - for standard input")
	case given("id") && p.id == "":
		return usageErrorf("--id is empty, which would not make the put safe to repeat")
	case given("file") && hasBody:
		return usageErrorf("give a BODY or --file, not both")
	case given("file") && (p.json || p.fields):
		return usageErrorf("--file is one message, byte for byte: to read its lines, use < %s", p.file)
	case p.json && p.fields:
		return usageErrorf("--json reads whole messages, so it cannot go with --fields, --topic-from or --key-from")
	case given("topic") && given("topic-from"):
		return usageErrorf("give --topic or --topic-from, not both")
	case given("key") && given("key-from"):
		return usageErrorf("give --key or --key-from, not both")
	case given("topic-from") && len(splitList(p.topicFrom)) == 0, given("key-from") && p.keyFrom == "":
		return usageErrorf("--topic-from and --key-from need the name of a field")
	}
	return nil
}

// parser returns what makes a message of each text. What the flags say replaces what the text says.
func (p *putFlags) parser() (parseFunc, error) {
	props, err := lines.ParseProps(p.typedProps)
	if err != nil {
		return nil, exitError{exitUsage, err}
	}
	parse := func(text []byte) (client.Message, error) { return client.Message{Body: text}, nil }
	if p.fields {
		parse = (&lines.Fields{TopicFrom: splitList(p.topicFrom), KeyFrom: p.keyFrom}).Parse
	} else if p.json {
		parse = parseJSONMessage
	}
	count := 0
	return func(text []byte) (client.Message, error) {
		m, err := parse(text)
		if err != nil {
			return m, err
		}
		m.Topic, m.Key, m.Urgent = cmp.Or(p.topic, m.Topic), cmp.Or(p.key, m.Key), p.urgent || m.Urgent
		if count++; p.id != "" {
			m.ID = nthID(p.id, count)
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

func parseJSONMessage(text []byte) (client.Message, error) {
	m, err := lines.ParseMessage(text)
	if _, ok := errors.AsType[*lines.UnknownFieldError](err); ok {
		return m, fmt.Errorf("%w: to put JSON objects of your own, use --fields", err)
	}
	return m, err
}

func (p *putFlags) openInput(body []string) (io.ReadCloser, error) {
	switch {
	case len(body) > 0:
		return io.NopCloser(strings.NewReader(body[0])), nil
	case p.file == "" || p.file == "-":
		return io.NopCloser(os.Stdin), nil
	}
	file, err := os.Open(p.file)
	if err != nil {
		return nil, exitError{exitUsage, err}
	}
	return file, nil
}

func (p *putFlags) open(ctx context.Context, queue string) (*client.Client, *client.Producer, error) {
	ctx, cancel := p.patience(ctx)
	defer cancel()
	c, err := p.dial(ctx)
	if err != nil {
		return nil, nil, err
	}
	producer, err := c.Producer(ctx, queue, client.ProducerOptions{StopAtFailure: true, Compress: p.compress})
	if err != nil {
		c.Close()
		return nil, nil, err
	}
	return c, producer, nil
}
