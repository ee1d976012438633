package main

import (
	"math/rand/v2"
	"slices"
	"strconv"
)

// This file makes up the football. It knows nothing of Ramify.

const (
	fullTime = 90
	// interval is the minutes for which a final score stays on the board.
	interval = 8
	// keptPicks is for each user. It is more than there are matches, so only decided picks are forgotten.
	keptPicks = 5
)

type team struct {
	Name   string `json:"name"`
	Hue    int    `json:"hue"`
	Played int    `json:"played"`
	Points int    `json:"points"`
}

// side is a team in one match.
type side struct {
	Name string `json:"name"`
	Hue  int    `json:"hue"`
	// Goals has the minute of each.
	Goals []int `json:"goals"`
	// Fans counts the users who have picked it.
	Fans int `json:"fans"`
}

type match struct {
	Number int     `json:"number"`
	Minute int     `json:"minute"`
	Sides  [2]side `json:"sides"`
	// Ball is in percent of the pitch's length and width.
	Ball [2]int `json:"ball"`
	// Worth is what a right pick earns if it is made now. It is 0 once the match is over.
	Worth int `json:"worth"`

	attacker, restedFor int
}

type pick struct {
	Match int    `json:"match"`
	Team  string `json:"team"`
	Hue   int    `json:"hue"`
	Worth int    `json:"worth"`
	// Result is "open", "won" or "lost".
	Result string `json:"result"`
}

type user struct {
	points int
	picks  []pick
}

type league struct {
	teams   []*team
	matches [4]match
	started int
	users   map[int]*user
}

// newLeague is a season that is already under way.
func newLeague() *league {
	l := &league{users: map[int]*user{}}
	for i, name := range []string{
		"Maple Park", "Rowan Rangers", "Hazel Town", "Birch Rovers", "Alder Athletic",
		"Juniper County", "Cedar City", "Willow Albion", "Elm United", "Larch Wanderers",
	} {
		l.teams = append(l.teams, &team{Name: name, Hue: 20 + 36*i})
	}
	for i := range l.matches {
		l.matches[i] = l.kickOff()
		l.matches[i].Minute = 75 - 23*i
	}
	for range 600 {
		l.playMinute()
	}
	return l
}

// kickOff draws two teams that are not playing.
func (l *league) kickOff() match {
	idle := slices.DeleteFunc(slices.Clone(l.teams), func(t *team) bool {
		return slices.ContainsFunc(l.matches[:], func(m match) bool { return m.sideOf(t.Name) >= 0 })
	})
	l.started++
	m := match{Number: l.started, Ball: [2]int{50, 50}, Worth: 10}
	for i, drawn := range rand.Perm(len(idle))[:2] {
		m.Sides[i] = side{Name: idle[drawn].Name, Hue: idle[drawn].Hue, Goals: []int{}}
	}
	return m
}

func (l *league) playMinute() {
	for i := range l.matches {
		m := &l.matches[i]
		switch {
		case m.Minute < fullTime:
			m.playMinute()
		case m.Worth > 0:
			l.finish(m)
		case m.restedFor < interval:
			m.restedFor++
		default:
			*m = l.kickOff()
		}
	}
}

// sideOf returns 0 or 1, or -1 for a team that is not in the match.
func (m *match) sideOf(team string) int {
	return slices.IndexFunc(m.Sides[:], func(s side) bool { return s.Name == team })
}

func (m *match) playMinute() {
	m.Minute++
	m.Worth = 10 - m.Minute/10
	if m.Ball[0] == 0 || m.Ball[0] == 100 {
		m.Ball = [2]int{50, 50}
		return
	}
	if rand.N(4) == 0 {
		m.attacker = 1 - m.attacker
	}
	forward := 1 - 2*m.attacker
	x := m.Ball[0] + forward*(8+rand.N(20))
	m.Ball = [2]int{min(max(x, 6), 94), 15 + rand.N(70)}
	if x == m.Ball[0] {
		return
	}
	// The ball has reached the goalkeeper.
	if rand.N(4) == 0 {
		m.Sides[m.attacker].Goals = append(m.Sides[m.attacker].Goals, m.Minute)
		m.Ball = [2]int{50 + 50*forward, 50}
	}
	m.attacker = 1 - m.attacker
}

// finish gives the teams and the users their points.
func (l *league) finish(m *match) {
	m.Worth = 0
	lead := func(i int) int { return len(m.Sides[i].Goals) - len(m.Sides[1-i].Goals) }
	for _, t := range l.teams {
		i := m.sideOf(t.Name)
		if i < 0 {
			continue
		}
		t.Played++
		if lead(i) > 0 {
			t.Points += 3
		} else if lead(i) == 0 {
			t.Points++
		}
	}
	for _, u := range l.users {
		p := u.pickIn(m.Number)
		if p == nil {
			continue
		}
		p.Result = "lost"
		if lead(m.sideOf(p.Team)) > 0 {
			p.Result = "won"
			u.points += p.Worth
		}
	}
}

func (u *user) pickIn(match int) *pick {
	if i := slices.IndexFunc(u.picks, func(p pick) bool { return p.Match == match }); i >= 0 {
		return &u.picks[i]
	}
	return nil
}

// pick records a user's choice of a winner. Only the first in a running match counts, so a repeat does no harm.
func (l *league) pick(userID, number int, team string) {
	i := slices.IndexFunc(l.matches[:], func(m match) bool { return m.Number == number && m.Worth > 0 && m.sideOf(team) >= 0 })
	if i < 0 {
		return
	}
	if l.users[userID] == nil {
		l.users[userID] = &user{}
	}
	m, u := &l.matches[i], l.users[userID]
	if u.pickIn(number) != nil {
		return
	}
	if len(u.picks) == keptPicks {
		oldest := slices.IndexFunc(u.picks, func(p pick) bool { return p.Result != "open" })
		u.picks = slices.Delete(u.picks, oldest, oldest+1)
	}
	picked := &m.Sides[m.sideOf(team)]
	picked.Fans++
	u.picks = append(u.picks, pick{Match: number, Team: team, Hue: picked.Hue, Worth: m.Worth, Result: "open"})
}

// entry names one value on the board. Its topic decides who may see it.
type entry struct{ topic, key string }

// entries is all that the board should show now.
func (l *league) entries() map[entry]any {
	all := map[entry]any{}
	for pitch, m := range l.matches {
		all[entry{"public.match", strconv.Itoa(pitch + 1)}] = m
	}
	for _, t := range l.teams {
		all[entry{"public.team", t.Name}] = t
	}
	for id, u := range l.users {
		all[entry{userTopic(id) + ".points", ""}] = u.points
		for _, p := range u.picks {
			all[entry{userTopic(id) + ".pick", strconv.Itoa(p.Match)}] = p
		}
	}
	return all
}
