package ports_test

import (
	"testing"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/internal/ports"
)

func TestNoAddressIsGivenTwice(t *testing.T) {
	const calls = 500 // if ports were picked at random, about ten would repeat
	given := map[string]bool{}
	for range calls {
		addresses, err := ports.Free(1)
		check.NoError(t, err)
		given[addresses[0]] = true
	}
	check.Equal(t, "different addresses", len(given), calls)
}
