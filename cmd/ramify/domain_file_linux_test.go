package main

import "testing"

func TestAFileOfDomainsThatDropsMessagesAsksOnATerminal(t *testing.T) {
	u, _ := withNode(t)
	u.run("put", "jobs", "old")
	u.asks("domain apply --file "+u.writeFile("short.yaml", "domains: {fanout: {dedup: 1h}, priority: {ttl: 1ms}}"), "1 unsettled message", "change 2 domains")
	u.doesNotAsk("domain apply --file " + u.writeFile("long.yaml", "domains: {priority: {ttl: 1d}}"))
}
