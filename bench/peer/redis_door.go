package peer

import (
	"context"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

// RedisDoor is three Ramify nodes, and one proxy that Redis's client takes for Redis.
func RedisDoor(binary string) *Peer {
	return &Peer{Name: "Ramify's Redis door", start: startRedisDoor, find: func(context.Context) (string, error) { return binary, nil }}
}

func startRedisDoor(ctx context.Context, binary string, s *servers) (_ broker, err error) {
	if s.cluster, err = launch.Start(ctx, launch.Config{Binary: binary, Dir: s.dir, Nodes: clusterSize}); err != nil {
		return nil, err
	}
	ports, err := s.reservePorts(1)
	if err != nil {
		return nil, err
	}
	door := &redisServer{addr: address(ports[0]), password: s.cluster.AdminToken}
	_, err = s.cluster.AddProxy(ctx, launch.ProxyConfig{Flags: []string{"--redis", door.addr}})
	s.processes = s.cluster.Processes()
	return door, err
}
