package server

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/server/admin"
	"github.com/ramify-mq/ramify/server/door"
	"github.com/ramify-mq/ramify/server/metrics"
)

// openDoor is what a server needs of each of its doors, whatever the protocol.
// Doors are added to Server.openDoors only while the server starts, before it admits anybody.
type openDoor interface {
	// nameAt is what operators call the door, or "" if its users cannot reach that queue.
	nameAt(queue string) string
	// measure adds its counts to the metrics.
	measure(*metrics.Snapshot)
	// Drain takes no more work, and answers what has come in. Each of its steps waits for patience at most.
	Drain(patience time.Duration)
	// Close ends all its connections at once, and waits for them.
	Close()
}

// startDoors makes what the doors share. It connects to the ingress when a door first needs it.
// It opens no door.
func (s *Server) startDoors() {
	listener := newLocalListener()
	s.doors = door.NewBroker(door.Config{Authenticate: s.ingress.AuthenticateAtDoor, Now: s.proc.Now, Dial: listener.dial, Memory: s.budget})
	s.ingress.Serve(listener, s.doorAt)
	s.proc.Go(func() {
		<-s.proc.Context().Done()
		listener.Close()
		s.doors.Close()
	})
}

// doorAt returns the client name that an operator sees for the doors' consumers of a queue, such as http+websocket.
// All doors share one attachment to each queue, so it names every door that a consumer may have come by.
func (s *Server) doorAt(queue string) string {
	var names []string
	for _, d := range s.openDoors {
		if name := d.nameAt(queue); name != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, admin.DoorSeparator)
}

// Doors is the cluster as this server's doors see it.
func (s *Server) Doors() *door.Broker { return s.doors }

// drainDoors answers the requests and commands that have come in, while the links upward are still open.
func (s *Server) drainDoors() {
	var draining sync.WaitGroup
	for _, d := range s.openDoors {
		draining.Go(func() { d.Drain(drainPatience) })
	}
	draining.Wait()
}
