package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
)

func newReplyCommand() *cobra.Command {
	get := getFlags{replies: true}
	cmd := &cobra.Command{
		Use:   "reply QUEUE --exec CMD",
		Short: "Answer a queue's requests with a command's output",
		Long: `Run a shell command for one request at a time, as get --exec does. If it exits 0, its standard
output is the reply, byte for byte. If it fails there is no reply: 65 rejects the request, and
anything else releases it for another attempt. But 126 and 127 mean that the command cannot be run:
the request goes back at no cost, and reply exits 1.`,
		Example: `  ramify reply upper --exec 'tr a-z A-Z'
  ramify reply resize --filter 'megapixels <= 20' --exec 'convert - -resize 50% -'
  ramify reply broadcast/roll-call --exec hostname`,
		RunE: onQueue(get.run),
	}
	get.addChoosingFlags(cmd)
	cmd.Flags().StringVar(&get.exec, "exec", "", "the shell `CMD`, with the request's body on its standard input and the rest in RAMIFY_* variables")
	requireFlags(cmd, "exec")
	return cmd
}

// answer runs the command for a request, and sends its output as the reply.
func (w *worker) answer(ctx context.Context, j job) verdict {
	if !j.IsRequest() {
		return verdict{reject, "it is not a request, so there is nobody to reply to: use ramify request, not ramify put"}
	}
	var output replyBuffer
	result, err := w.run(ctx, j, &output)
	if output.err != nil {
		return verdict{reject, output.err.Error()}
	}
	if v := w.judge(ctx, result, err); v.kind != ack {
		return v
	}
	// The work is done, so a signal leaves its reply some time.
	replying, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(receiptPatience, cancel) })()
	switch err := j.reply(replying, client.Message{Body: output.body}); {
	case err == nil:
		return verdict{kind: ack}
	case errors.Is(err, client.ErrTooLarge):
		return verdict{reject, "cannot reply: " + err.Error()}
	case ctx.Err() != nil:
		return verdict{}
	default:
		return verdict{release, "cannot reply: " + err.Error()}
	}
}

// replyBuffer collects a command's output. A write beyond the largest message fails, which ends the command as a closed pipe does.
type replyBuffer struct {
	body []byte
	err  error
}

func (b *replyBuffer) Write(text []byte) (int, error) {
	if len(b.body)+len(text) > wire.MaxBodyBytes {
		b.err = errors.New("cannot reply: the command's output is too large, at over " + sizeText(wire.MaxBodyBytes))
		return 0, b.err
	}
	b.body = append(b.body, text...)
	return len(text), nil
}
