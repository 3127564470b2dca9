package cache

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const behind = "it has not caught up with the log"

// Transactions become visible in another order than the log's, as they do when
// some wait for a synchronous standby.
func TestEachSnapshotSeesItsOwnTransactions(t *testing.T) {
	withRig(t, true, func(r rig) {
		r.load()
		random, moments := rand.New(rand.NewPCG(1, 2)), []moment{r.now()}
		var begun, logged []uint64
		take := func(xids *[]uint64) uint64 {
			i := random.IntN(len(*xids))
			defer func() { *xids = slices.Delete(*xids, i, i+1) }()
			return (*xids)[i]
		}
		for range 2000 {
			switch step := random.IntN(3); {
			case step == 0:
				begun = append(begun, r.shard.begin())
			case step == 1 && len(begun) > 0:
				logged = append(logged, take(&begun))
				r.shard.writeLog(logged[len(logged)-1])
			case step == 2 && len(logged) > 0:
				r.shard.show(take(&logged))
			}
			moments = append(moments, r.now())
			now, earlier := r.now(), moments[max(len(moments)-1-random.IntN(1+random.IntN(80)), 0)]
			r.expect(now, "")
			r.expect(earlier, "")
			if a, b := r.Version(r.Context(), r.part, now.fakeSnapshot), r.Version(r.Context(), r.part, earlier.fakeSnapshot); (a == b) != slices.Equal(now.rows(), earlier.rows()) {
				r.Fatalf("%d rows have version %s, and %d have %s", len(now.rows()), a, len(earlier.rows()), b)
			}
			r.pass(50 * time.Millisecond)
		}
		if r.expect(moments[0], "the statement's snapshot is older than the copy"); r.shard.scanCount() != 1 {
			r.Errorf("%d loads", r.shard.scanCount())
		}
	})
}

func TestCommitsDuringALoadCountOnce(t *testing.T) {
	withRig(t, true, func(r rig) {
		r.shard.scanTime = time.Minute
		spanning := r.shard.begin()
		r.Keep(r.part)
		for range 60 {
			r.pass(time.Second)
			r.shard.commit()
		}
		r.shard.writeLog(spanning)
		r.shard.show(spanning)
		r.expect(r.now(), "")
	})
}

func TestStatementsWaitBrieflyForTheLog(t *testing.T) {
	withRig(t, true, func(r rig) {
		r.load()
		r.shard.log.stall()
		r.shard.commit()
		time.AfterFunc(minPatience/2, r.shard.log.resume)
		r.expect(r.now(), "")

		r.pass(time.Second)
		r.shard.log.stall()
		r.shard.commit()
		began := time.Now()
		for range 5 { // only the first waits
			r.expect(r.now(), behind)
		}
		if waited := time.Since(began); waited != minPatience {
			r.Errorf("five statements waited for %s", waited)
		}
		if r.pass(time.Minute); r.List()[0].Lag < time.Minute {
			r.Errorf("the cache has %+v", r.List())
		}
		r.shard.log.resume()
		r.pass(time.Second)
		if r.expect(r.now(), ""); r.List()[0].Lag != 0 || r.shard.scanCount() != 1 {
			r.Errorf("after %d loads the cache has %+v", r.shard.scanCount(), r.List())
		}
	})
}

func TestAFollowerThatStaysBehindLetsGoOfTheLog(t *testing.T) {
	withRig(t, true, func(r rig) {
		r.load()
		stalled := r.shard.log
		stalled.stall()
		r.shard.commit()
		if r.pass(3 * time.Minute); stalled.life.Err() == nil {
			r.Error("the upstream still has to keep its log")
		}
		r.expect(r.now(), changed+", and its log is not followed: "+behind+" for 2m0s")
	})
}

func TestFollowingStartsSoonAfterItIsAllowed(t *testing.T) {
	withRig(t, true, func(r rig) {
		r.shard.refusal = errors.New("it is not published")
		r.load()
		for range 1800 {
			r.shard.commit()
			r.expect(r.now(), changed+", and its log is not followed: it is not published")
			r.pass(time.Second)
		}
		r.shard.with(func() { r.shard.refusal = nil })
		r.pass(maxRetryPause)
		r.Keep(r.part)
		r.pass(time.Second)
		r.shard.commit()
		r.expect(r.now(), "")
	})
}

func TestALostLogMeansLiveReadsUntilLoadedAgain(t *testing.T) {
	withRig(t, true, func(r rig) {
		r.load()
		r.shard.scanTime = time.Minute
		r.shard.log.cut()
		r.pass(time.Second)
		r.shard.commit()
		r.expect(r.now(), changed+", and its log is not followed: the log was cut")
		r.pass(time.Second)
		r.shard.commit()
		r.expect(r.now(), "still loading")
		r.pass(time.Minute)
		r.shard.commit()
		r.expect(r.now(), "")
	})
}
