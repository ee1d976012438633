package redis

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// version is the Redis that clients are told they have. Some choose their commands by it.
	version   = "7.2.0"
	databases = 16
	// maxNameBytes bounds a connection's name, and longestCommand the part of a command's name that is looked at.
	maxNameBytes   = 1 << 10
	longestCommand = 64
	many           = math.MaxInt
)

// command is a row of the table of commands. It has one of run, ask and message, unless it is a family.
// Each of those is given the arguments without the command's name.
type command struct {
	// run returns nil if it has sent its reply itself, or has ended the connection.
	run func(c *conn, args [][]byte) reply
	// ask returns a reply that may be yet to come.
	ask func(c *conn, args [][]byte) piece
	// message gives what is to be published.
	message     func(args [][]byte) driver.Message
	least, most int
	// names is how many of its first arguments are channels or patterns, whose length is limited.
	names int
	// open says that it needs no token, and subscribers that RESP2 allows it on a connection with subscriptions.
	open, subscribers bool
	inTransaction     treatment
	// The members of a family are listed as "family|member".
	family bool
}

// treatment is what becomes of a command between MULTI and EXEC.
type treatment int

const (
	queuedForExec treatment = iota
	runAtOnce
	refused
)

var commands = map[string]*command{
	"publish":      {message: channel.message, least: 2, most: 2, names: 1},
	"spublish":     {message: shard.message, least: 2, most: 2, names: 1},
	"subscribe":    {run: channel.subscribe, least: 1, most: many, names: many, subscribers: true, inTransaction: refused},
	"psubscribe":   {run: pattern.subscribe, least: 1, most: many, names: many, subscribers: true, inTransaction: refused},
	"ssubscribe":   {run: shard.subscribe, least: 1, most: many, names: many, subscribers: true, inTransaction: refused},
	"unsubscribe":  {run: channel.unsubscribe, most: many, subscribers: true, inTransaction: refused},
	"punsubscribe": {run: pattern.unsubscribe, most: many, subscribers: true, inTransaction: refused},
	"sunsubscribe": {run: shard.unsubscribe, most: many, subscribers: true, inTransaction: refused},

	"pubsub":               {family: true, least: 1, most: many},
	"pubsub|channels":      {run: channel.list, most: 1, names: 1},
	"pubsub|shardchannels": {run: shard.list, most: 1, names: 1},
	"pubsub|numsub":        {ask: channel.countSubscribers, most: many, names: many},
	"pubsub|shardnumsub":   {ask: shard.countSubscribers, most: many, names: many},
	"pubsub|numpat":        {ask: (*conn).countPatterns},

	"multi":   {run: (*conn).multi, inTransaction: runAtOnce},
	"exec":    {run: (*conn).exec, inTransaction: runAtOnce},
	"discard": {run: (*conn).discardTransaction, inTransaction: runAtOnce},

	"auth":           {run: (*conn).auth, least: 1, most: many, open: true, inTransaction: refused},
	"hello":          {run: (*conn).hello, most: many, open: true, inTransaction: refused},
	"reset":          {run: (*conn).reset, open: true, subscribers: true, inTransaction: runAtOnce},
	"quit":           {run: (*conn).quit, most: many, open: true, subscribers: true, inTransaction: runAtOnce},
	"ping":           {run: (*conn).ping, most: 1, subscribers: true},
	"echo":           {run: func(_ *conn, args [][]byte) reply { return reply{}.bytes(args[0]) }, least: 1, most: 1},
	"select":         {run: (*conn).selectDatabase, least: 1, most: 1},
	"info":           {run: (*conn).info, most: many},
	"command":        {run: (*conn).describeCommands, most: many},
	"client":         {family: true, least: 1, most: many},
	"client|id":      {run: func(c *conn, _ [][]byte) reply { return reply{}.number(c.id) }},
	"client|setinfo": {run: (*conn).setInfo, least: 2, most: 2},
	"client|setname": {run: (*conn).setName, least: 1, most: 1},
	"client|getname": {run: (*conn).getName},
}

var errLongName = failure("ERR a channel or a pattern is limited to 1 KiB")

func (cmd *command) hasLongName(args [][]byte) bool {
	return slices.ContainsFunc(args[:min(len(args), cmd.names)], func(name []byte) bool { return len(name) > wire.MaxTopicBytes })
}

func lower(word []byte) string { return strings.ToLower(string(word[:min(len(word), longestCommand)])) }

func (c *conn) run(args [][]byte) {
	c.busy.Lock()
	defer c.busy.Unlock()
	c.door.makeRoom()
	if c.out.hasEnded() {
		return
	}
	if c.token == nil {
		c.tries++
		if c.tries > strangerCommands {
			c.end(failure("NOAUTH %d commands came without a good token", strangerCommands))
			return
		}
	}
	if answer := c.answer(args); !answer.isEmpty() {
		c.out.add(answer)
	}
}

func (c *conn) answer(args [][]byte) piece {
	name := lower(args[0])
	cmd, args, refusal := c.find(name, args[1:])
	switch {
	case refusal != nil && name == "exec":
		c.endTransaction()
		return piece{bytes: abortedBy(refusal)}
	case refusal != nil:
		c.abortTransaction()
		return piece{bytes: refusal}
	case c.transaction != nil && cmd.inTransaction != runAtOnce:
		return piece{bytes: c.queue(cmd, args)}
	}
	return c.start(cmd, args)
}

// find returns a command and its own arguments, or why it cannot run. It makes its checks in Redis's order.
func (c *conn) find(name string, args [][]byte) (_ *command, own [][]byte, refusal reply) {
	cmd, known := commands[name]
	known = known && !strings.Contains(name, "|")
	if known && cmd.family && len(args) > 0 {
		member := lower(args[0])
		cmd, known = commands[name+"|"+member]
		if !known {
			return cmd, nil, failure("ERR unknown subcommand '%s' of '%s': Ramify has only Redis's publish and subscribe", member, name)
		}
		name += "|" + member
		args = args[1:]
	}
	switch {
	case !known:
		refusal = failure("ERR unknown command '%s': Ramify has only Redis's publish and subscribe", name)
	case len(args) < cmd.least || len(args) > cmd.most:
		refusal = failure("ERR wrong number of arguments for '%s' command", name)
	case c.token == nil && !cmd.open:
		refusal = failure("NOAUTH Authentication required.")
	case c.onlyListens() && !cmd.subscribers:
		refusal = failure("ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context", name)
	}
	return cmd, args, refusal
}

func (c *conn) start(cmd *command, args [][]byte) piece {
	switch {
	case cmd.hasLongName(args):
		return piece{bytes: errLongName}
	case cmd.message != nil:
		return c.publish(cmd, args)
	case cmd.ask != nil:
		return cmd.ask(c, args)
	}
	return piece{bytes: cmd.run(c, args)}
}

// onlyListens is RESP2's subscriber state, in which a reply could not be told from a message.
func (c *conn) onlyListens() bool { return c.subscribed() > 0 && !c.resp3.Load() }

func (c *conn) quit([][]byte) reply {
	c.awaitMessages()
	c.end(okReply)
	return nil
}

func (c *conn) ping(args [][]byte) reply {
	switch {
	case c.onlyListens():
		return reply{}.array(2).text("pong").bytes(bytes.Join(args, nil))
	case len(args) == 1:
		return reply{}.bytes(args[0])
	}
	return reply("+PONG\r\n")
}

// selectDatabase changes nothing, since Redis's databases share their channels.
func (c *conn) selectDatabase(args [][]byte) reply {
	n, err := strconv.Atoi(lower(args[0]))
	if err != nil {
		return failure("ERR value is not an integer or out of range")
	}
	if n < 0 || n >= databases {
		return failure("ERR DB index is out of range")
	}
	return okReply
}

func (c *conn) info([][]byte) reply {
	text := fmt.Sprintf("# Server\r\nredis_version:%s\r\nserver_name:ramify\r\nredis_mode:standalone\r\n\r\n"+
		"# Clients\r\nconnected_clients:%d\r\nmaxclients:%d\r\n\r\n# Persistence\r\nloading:0\r\n\r\n"+
		"# Replication\r\nrole:master\r\n\r\n# Cluster\r\ncluster_enabled:0\r\n", version, c.door.connections.Taken(), c.door.Connections)
	if c.protocol() == 2 {
		return reply{}.text(text)
	}
	return append(reply{}.head('=', len(text)+4), "txt:"+text+"\r\n"...)
}

// describeCommands describes none. Clients ask in order to find keys and to give hints, and do without.
func (c *conn) describeCommands(args [][]byte) reply {
	if len(args) > 0 {
		switch lower(args[0]) {
		case "count":
			return reply{}.number(0)
		case "docs":
			return reply{}.pairs(c.protocol(), 0)
		}
	}
	return reply{}.array(0)
}

func checkClientName(name []byte) reply {
	if len(name) > maxNameBytes {
		return failure("ERR a client's name is limited to 1 KiB")
	}
	if bytes.ContainsFunc(name, func(r rune) bool { return r < '!' || r > '~' }) {
		return failure("ERR Client names cannot contain spaces, newlines or special characters.")
	}
	return nil
}

func (c *conn) setName(args [][]byte) reply {
	if refusal := checkClientName(args[0]); refusal != nil {
		return refusal
	}
	c.name = string(args[0])
	return okReply
}

func (c *conn) getName([][]byte) reply {
	if c.name == "" {
		return reply{}.null(c.protocol())
	}
	return reply{}.text(c.name)
}
