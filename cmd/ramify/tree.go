package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
)

// maxDrawnGroups bounds the groups that are spelled out for one hop. The JSON has them all.
const maxDrawnGroups = 8

func newTreeCommand() *cobra.Command {
	return newQueueView(client.Admin.Tree, drawTree, &cobra.Command{
		Use:   "tree QUEUE",
		Short: "Draw a queue's tree, from its primary down to its clients",
		Long: `Draw a queue's tree, with what has gone down the link to each hop since it attached.

DELIVERIES counts a message once for each app or subscriber that got it, and PER SECOND those of the last second.
BODIES and BYTES count the copies that were sent for those; a replica needs none, because it has its log. DROPPED counts
the deliveries of a broadcast that the link was too slow for.

A stream or a state queue has CACHE instead: what each server keeps in memory for subscribers that are behind, and the share of their
reads that it served. Subscribers that are behind say by how many offsets, and those that delay writers are listed under their server.`,
		Example: "  ramify tree fanout/orders\n  ramify tree jobs --json",
	})
}

func drawTree(primary client.Hop) string {
	drawing := treeDrawing{cached: primary.Cache != nil}
	headings := []string{"HOP", "ROLE", "LINK", "DELIVERIES", "PER SECOND", "BODIES", "BYTES"}
	if drawing.cached {
		drawing.add(append(headings, "CACHE", "SUBSCRIBERS")...)
	} else {
		drawing.add(append(headings, "DROPPED", "CONSUMERS")...)
	}
	drawing.addHop(primary, "", "")
	return drawing.String()
}

// treeDrawing has a row for each hop. A tree that is cached drops nothing, and shows its caches in that column.
type treeDrawing struct {
	table
	cached bool
}

// addHop adds the rows of a hop and all below it. Branch is the drawing before its name, and trunk that before its children.
func (d *treeDrawing) addHop(hop client.Hop, branch, trunk string) {
	notes := describeConsumers(hop)
	cacheOrDropped := describeCache(hop.Cache)
	if link := hop.Link; link != nil {
		if !d.cached {
			cacheOrDropped = commas(link.Dropped)
		}
		d.add(branch+hop.Name, hop.Role, link.Transport,
			commas(link.Deliveries), commas(link.DeliveriesPerSecond), commas(link.Bodies), sizeText(link.Bytes), cacheOrDropped, notes[0])
	} else {
		d.add(branch+hop.Name, hop.Role, "", "", "", "", "", cacheOrDropped, notes[0])
	}
	for _, note := range notes[1:] {
		d.add(trunk, "", "", "", "", "", "", "", note)
	}
	for i, child := range hop.Children {
		if i < len(hop.Children)-1 {
			d.addHop(child, trunk+"├─ ", trunk+"│  ")
		} else {
			d.addHop(child, trunk+"└─ ", trunk+"   ")
		}
	}
}

func describeCache(cache *client.HopCache) string {
	switch {
	case cache == nil:
		return ""
	case cache.Hits+cache.Misses == 0:
		return sizeText(cache.Bytes)
	}
	return fmt.Sprintf("%s, %d%% hits", sizeText(cache.Bytes), 100*cache.Hits/(cache.Hits+cache.Misses))
}

func describeDelay(delay client.Delay) string {
	when := "delays writers"
	if delay.Ago > 0 {
		when = fmt.Sprintf("delayed writers until %v ago", max(delay.Ago, time.Second).Round(time.Second))
	}
	return fmt.Sprintf("%s%s %s (%s)", textIf(delay.Server, "a subscriber behind "), delay.Name, when, joinNotes(commas(delay.Unapplied)+" unapplied", textIf(delay.Lost, "cut off")))
}

// describeConsumers returns at least one line. Groups are spelled out only at the leaves, where they come from.
func describeConsumers(hop client.Hop) []string {
	var notes []string
	if len(hop.Children) > 0 || len(hop.Groups) == 0 {
		notes = append(notes, commas(countConsumers(hop)))
	} else {
		for _, group := range hop.Groups[:min(len(hop.Groups), maxDrawnGroups)] {
			notes = append(notes, describeGroup(group))
		}
		if more := len(hop.Groups) - maxDrawnGroups; more > 0 {
			notes = append(notes, "and "+counted(more, "more group"))
		}
	}
	for _, delay := range hop.Delays {
		notes = append(notes, describeDelay(delay))
	}
	if hop.Error != "" {
		notes = append(notes, "what is below is not known: "+hop.Error)
	}
	return notes
}

// countConsumers sums a hop's groups. Only a parent knows those, so for the primary it sums the children's.
func countConsumers(hop client.Hop) (total int) {
	for _, group := range hop.Groups {
		total += group.Consumers
	}
	if len(hop.Groups) == 0 {
		for _, child := range hop.Children {
			total += countConsumers(child)
		}
	}
	return total
}

func describeGroup(group client.Group) string {
	facts := joinNotes(
		textIf(group.App != "", "app "+group.App),
		textIf(group.Priority != 0, fmt.Sprintf("priority %d", group.Priority)),
		textIf(group.Active, "active"),
		textIf(group.Held > 0, commas(group.Held)+" held"),
		textIf(group.Behind > 0, commas(group.Behind)+" behind"),
		textIf(group.Coherent, "coherent"),
		textIf(group.Topic != "", "topic "+group.Topic),
		textIf(group.Filter != "", "filter "+group.Filter))
	return commas(group.Consumers) + textIf(facts != "", " ("+facts+")")
}
