package cluster_test

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"time"
)

// A database stores each counter's values. It fails the test if a counter loads a key
// that another counter has not saved, or uses a key that another counter has loaded since.
type database struct {
	t           *testing.T
	connections chan struct{}

	mu             sync.Mutex
	down           bool
	crashesAllowed bool
	values         map[string][]int
	holder         map[string]*counter // the last counter to load each key, until that counter saves
	loads          int
}

var errDown = errors.New("the database is down")

func newDatabase(t *testing.T) *database {
	return &database{t: t, connections: make(chan struct{}, 10), values: map[string][]int{}, holder: map[string]*counter{}}
}

// setDown makes every save fail with errDown, or makes saves work again.
func (db *database) setDown(down bool) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.down = down
}

// allowCrashes lets a counter load a key that its last holder never saved.
func (db *database) allowCrashes() {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.crashesAllowed = true
}

// saved returns the values that were last saved for a key.
func (db *database) saved(key string) []int {
	db.mu.Lock()
	defer db.mu.Unlock()
	return slices.Clone(db.values[key])
}

// savedNonZero returns a key's saved values, without the zeros that an empty Add records.
func (db *database) savedNonZero(key string) []int {
	return slices.DeleteFunc(db.saved(key), func(value int) bool { return value == 0 })
}

// loadCount returns how many counters have loaded their values.
func (db *database) loadCount() int {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.loads
}

// load gives a counter its key's values, and makes the counter the key's holder.
func (db *database) load(c *counter) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if holder := db.holder[c.key]; holder != nil && !db.crashesAllowed {
		db.t.Errorf("%s loaded %s before %s had saved it", c.node, c.key, holder.node)
	}
	db.holder[c.key] = c
	c.values = slices.Clone(db.values[c.key])
	db.loads++
}

// expectHolder checks that a counter is the last to have loaded its key.
func (db *database) expectHolder(c *counter) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.holder[c.key] != c {
		db.t.Errorf("%s used %s after another node had loaded it", c.node, c.key)
	}
}

// save stores a counter's values. A save takes 10 ms, on one of ten connections.
func (db *database) save(c *counter) error {
	db.expectHolder(c)
	db.connections <- struct{}{}
	time.Sleep(10 * time.Millisecond)
	<-db.connections

	db.mu.Lock()
	defer db.mu.Unlock()
	if db.down {
		return errDown
	}
	db.values[c.key] = c.values
	delete(db.holder, c.key)
	return nil
}
