package coordinator

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"starcast/internal/vector"
)

func TestHeldRowsThatAreLostFailTheResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOpening(func(*vector.Batch) error { return context.Canceled })
		if err := o.add(&vector.Batch{Rows: 1}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * openingTime)
		if err := o.end(nil); !errors.Is(err, context.Canceled) {
			t.Errorf("the result ended with %v, though its row never went out", err)
		}
	})
}
