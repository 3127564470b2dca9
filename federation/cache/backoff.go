package cache

import "time"

// minPause is the first pause between tries that come to nothing.
const minPause = 500 * time.Millisecond

// backoff spaces tries. Its zero value allows one at once.
type backoff struct {
	pause     time.Duration
	notBefore time.Time
}

func (b *backoff) due() bool { return !time.Now().Before(b.notBefore) }

// extend starts a pause of twice the last one, and no shorter than the try took.
func (b *backoff) extend(took, limit time.Duration) {
	b.pause = min(max(2*b.pause, took, minPause), limit)
	b.notBefore = time.Now().Add(b.pause)
}

// skip ends the present pause. The next one is still longer.
func (b *backoff) skip() { b.notBefore = time.Time{} }
