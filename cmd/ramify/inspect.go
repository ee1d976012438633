package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/offline"
	"github.com/ramify-mq/ramify/storage"
)

func newInspectCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "inspect DIR",
		Short: "Check and list a stopped node's data directory",
		Long: `Check and list a stopped node's data directory. It reads every message that is kept, changes nothing,
and fails if anything is damaged. It shows this node's copies, which may be behind the others'.

Given a backup's file, it checks that this is whole.`,
		Example: "  ramify inspect /var/lib/ramify\n  ramify inspect /var/lib/ramify --json",
		RunE: func(cmd *cobra.Command, args []string) error {
			if info, err := os.Stat(args[0]); err == nil && info.Mode().IsRegular() {
				return checkBackup(args[0], asJSON)
			}
			bar := newByteBar("checking", 0)
			found, err := offline.Inspect(storage.OwnedLike(args[0]), args[0], func(partition model.PartitionID, done, total int64) error {
				if bar.GetMax64() != total+1 {
					bar.Describe(fmt.Sprint("checking partition ", partition))
					bar.ChangeMax64(total + 1)
				}
				_ = bar.Set64(done) // A bar that cannot be drawn is no reason to stop.
				return cmd.Context().Err()
			})
			bar.Close()
			if err == nil {
				err = show(found, asJSON, drawInspection)
			}
			if err == nil && !found.Whole {
				err = errors.New("the directory is damaged. A node with peers replaces a damaged copy by itself when it starts; one without needs \"ramify restore\"")
			}
			return err
		},
	}
	acceptYes(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// backupInspection is what inspect prints for a backup. One that is not whole gives an error instead.
type backupInspection struct {
	Whole bool `json:"whole"`
}

func checkBackup(path string, asJSON bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err = offline.ReadBackup(file); err != nil {
		return err
	}
	return show(backupInspection{Whole: true}, asJSON, func(backupInspection) string { return printable(path) + " is a whole backup.\n" })
}

func drawInspection(found offline.Inspection) string {
	copies, queues := table{{"PARTITION", "TERM", "LAST ENTRY", "ON DISK", "STATE"}}, table{}
	for _, c := range found.Copies {
		name, state := strconv.Itoa(int(c.Partition)), cmp.Or(c.Damage, "whole")
		if c.Partition == model.TopologyPartition {
			name = "topology"
		}
		if len(c.Nodes) > 0 {
			state += "; the nodes are " + strings.Join(c.Nodes, ", ")
		}
		copies.add(name, commas(c.Term), commas(c.LastEntry), sizeText(c.Bytes), state)
		for _, q := range c.Queues {
			var apps []string
			for _, app := range q.Apps {
				apps = append(apps, fmt.Sprintf("%s (lag %s, %sdead %s)", app.Name, commas(app.Lag),
					textIf(app.Scheduled > 0, "scheduled "+commas(app.Scheduled)+", "), commas(app.Dead)))
			}
			queues.add(q.Name, name, commas(q.Messages), sizeText(q.Bytes), strings.Join(apps, ", "))
		}
	}
	slices.SortFunc(queues, func(a, b []string) int { return cmp.Compare(a[0], b[0]) })
	queues = append(table{{"QUEUE", "PARTITION", "MESSAGES", "BYTES", "APPS"}}, queues...)
	return fmt.Sprintf("Node %s, format %d.\n\n%s\n%s", printable(found.Node), found.Format, copies, queues)
}
