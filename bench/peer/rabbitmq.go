package peer

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
)

const rabbitAdvice = "install conda-forge's package rabbitmq-server and put its bin on PATH, " +
	"or Debian's and put /usr/lib/rabbitmq/bin first on PATH"

// RabbitMQ is quorum queues on three nodes. They sync on a majority before a confirm.
var RabbitMQ = &Peer{Name: "RabbitMQ", SlowToStart: true, start: startRabbitMQ, Find: func(context.Context) (string, error) {
	program, err := onPath("rabbitmq-server", rabbitAdvice)
	if err == nil {
		_, err = onPath("epmd", rabbitAdvice)
	}
	return program, err
}}

// startRabbitMQ makes a cluster that is used through its first node, which therefore leads every queue.
func startRabbitMQ(ctx context.Context, program string, r *Running) (attach, error) {
	// Erlang would start a port mapper that outlives the nodes, and listens on every interface.
	mapperPort := strconv.Itoa(r.reservePort())
	r.run("epmd", nil, "epmd", "-address", loopback, "-port", mapperPort)
	members := "cluster_formation.peer_discovery_backend = classic_config\n"
	for i := range clusterSize {
		members += fmt.Sprintf("cluster_formation.classic_config.nodes.%d = rabbit-%[1]d@localhost\n", i+1)
	}
	r.writeFile(".erlang.cookie", newName()+newName()+newName()+newName())
	plugins := r.writeFile("plugins", "[].\n")
	var nodes [clusterSize]rabbitNode
	for i := range nodes {
		name, addr := fmt.Sprintf("rabbit-%d", i+1), address(r.reservePort())
		nodes[i] = rabbitNode{r, addr}
		config := r.writeFile(name+".conf", "listeners.tcp.1 = "+addr+"\n"+members)
		r.run(name, []string{
			"HOME=" + r.dir, "ERL_EPMD_ADDRESS=" + loopback, "ERL_EPMD_PORT=" + mapperPort,
			"RABBITMQ_NODENAME=" + name + "@localhost", fmt.Sprint("RABBITMQ_DIST_PORT=", r.reservePort()),
			"RABBITMQ_CONFIG_FILE=" + config, "RABBITMQ_ENABLED_PLUGINS_FILE=" + plugins,
			"RABBITMQ_CONF_ENV_FILE=" + filepath.Join(r.dir, "none"), "RABBITMQ_ADVANCED_CONFIG_FILE=" + filepath.Join(r.dir, "none.config"),
			"RABBITMQ_MNESIA_BASE=" + r.dir, "RABBITMQ_LOG_BASE=" + r.dir, "RABBITMQ_LOGS=-",
			"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-kernel inet_dist_use_interface {127,0,0,1}",
			// With this the script becomes the node, and does not leave it behind when it is killed.
			"RUNNING_UNDER_SYSTEMD=true",
		}, program)
	}
	return nodes[0].attach, r.await(ctx, func(context.Context) error { return checkJoined(nodes[:]) })
}

type rabbitNode struct {
	cluster *Running
	addr    string
}

// checkJoined asks every node for an exchange that was made on the first. Nodes that had failed to find each other
// would keep one copy of each queue, and say nothing.
func checkJoined(nodes []rabbitNode) error {
	var s session
	defer s.close()
	for i, node := range nodes {
		channel, err := node.open(&s)
		if err != nil {
			return err
		}
		declare := channel.ExchangeDeclarePassive
		if i == 0 {
			declare = channel.ExchangeDeclare
		}
		if err := declare("joined", amqp.ExchangeFanout, true, false, false, false, nil); err != nil {
			return err
		}
	}
	return nil
}

// open makes a connection with one channel.
func (n rabbitNode) open(s *session) (*amqp.Channel, error) {
	conn, err := amqp.Dial("amqp://" + n.addr)
	if err != nil {
		return nil, err
	}
	s.onClose(func() { conn.Close() })
	n.cluster.Version = fmt.Sprint("RabbitMQ ", conn.Properties["version"])
	return conn.Channel()
}

// attach gives each app a queue of its own, which is how RabbitMQ fans out.
func (n rabbitNode) attach(_ context.Context, l Load, s *session) error {
	channel, err := n.open(s)
	if err != nil {
		return err
	}
	exchange := newName()
	if err := channel.ExchangeDeclare(exchange, amqp.ExchangeFanout, true, false, false, false, nil); err != nil {
		return err
	}
	var queue string
	for i := range s.consumers {
		if i == 0 || l.Sharing == load.Everyone {
			queue = fmt.Sprint(exchange, i)
			if err := declareQuorumQueue(channel, s, queue, exchange); err != nil {
				return err
			}
		}
		if s.consumers[i], err = n.consume(s, queue); err != nil {
			return err
		}
	}
	s.producer = &rabbitProducer{channel: channel, exchange: exchange}
	return channel.Confirm(false)
}

func declareQuorumQueue(channel *amqp.Channel, s *session, queue, exchange string) error {
	settings := amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum, "x-quorum-initial-group-size": clusterSize}
	if _, err := channel.QueueDeclare(queue, true, false, false, false, settings); err != nil {
		return err
	}
	s.onClose(func() { _, _ = channel.QueueDelete(queue, false, false, false) })
	return channel.QueueBind(queue, "", exchange, false, nil)
}

func (n rabbitNode) consume(s *session, queue string) (load.Consumer, error) {
	channel, err := n.open(s)
	if err != nil {
		return nil, err
	}
	if err := channel.Qos(prefetch, 0, false); err != nil {
		return nil, err
	}
	deliveries, err := channel.Consume(queue, "", false, false, false, false, nil)
	return func(ctx context.Context, tally *load.Tally) error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case d, more := <-deliveries:
				if !more {
					return amqp.ErrClosed
				}
				tally.Delivered(d.Body)
				if err := d.Ack(false); err != nil {
					return err
				}
			}
		}
	}, err
}

type rabbitProducer struct {
	channel  *amqp.Channel
	exchange string
	// owed is in the order of the puts.
	owed []*amqp.DeferredConfirmation
}

// maxOwedConfirms is more than any window, so Put looks only at confirms that have long come.
const maxOwedConfirms = 1 << 14

func (p *rabbitProducer) Put(ctx context.Context, _ uint64, body []byte) error {
	confirm, err := p.channel.PublishWithDeferredConfirm(p.exchange, "", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
	if err != nil {
		return err
	}
	p.owed = append(p.owed, confirm)
	return p.awaitConfirms(ctx, maxOwedConfirms)
}

func (p *rabbitProducer) Flush(ctx context.Context) error { return p.awaitConfirms(ctx, 0) }

func (p *rabbitProducer) awaitConfirms(ctx context.Context, leave int) error {
	for ; len(p.owed) > leave; p.owed = p.owed[1:] {
		if stored, err := p.owed[0].WaitContext(ctx); err != nil {
			return err
		} else if !stored {
			return errors.New("RabbitMQ refused a message")
		}
	}
	return nil
}
