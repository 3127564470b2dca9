package store

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/logging"
	"github.com/bmatcuk/doublestar/v4"
	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"
	"gocloud.dev/gcerrors"

	"starcast/internal/sqlerr"
)

// readTimeout ends a request to a server that has stopped answering. A read is
// of a few megabytes.
const readTimeout = 2 * time.Minute

// bucket is the backend for S3. It connects when first used.
type bucket struct {
	name, prefix, parameters string

	mu     sync.Mutex
	opened *blob.Bucket
}

// settings are the parameters of an s3:// URL.
type settings struct {
	region, endpoint, profile   string
	anonymous, instanceMetadata bool
}

func parseSettings(parameters string) (s settings, err error) {
	values, err := url.ParseQuery(parameters)
	texts := map[string]*string{"region": &s.region, "endpoint": &s.endpoint, "profile": &s.profile}
	switches := map[string]*bool{"anonymous": &s.anonymous, "instance_metadata": &s.instanceMetadata}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch {
		case err != nil:
		case texts[name] != nil:
			*texts[name] = values.Get(name)
		case switches[name] != nil:
			*switches[name], err = strconv.ParseBool(values.Get(name))
		default:
			err = errors.New("unknown parameter " + strconv.Quote(name))
		}
	}
	return s, err
}

// newClient builds the client here, as gocloud's URL opener cannot be kept from
// asking the instance metadata service for credentials.
func newClient(ctx context.Context, s settings) (*s3.Client, error) {
	metadata := imds.ClientDisabled
	if s.instanceMetadata {
		metadata = imds.ClientEnabled
	}
	loaded, err := awsconfig.LoadDefaultConfig(ctx, func(o *awsconfig.LoadOptions) error {
		o.Region, o.DefaultRegion, o.SharedConfigProfile = s.region, "us-east-1", s.profile
		o.EC2IMDSClientEnableState, o.DefaultsModeOptions.Mode, o.Logger = metadata, aws.DefaultsModeStandard, logging.Nop{}
		if s.anonymous {
			o.Credentials = aws.AnonymousCredentials{}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if !s.anonymous {
		if _, err := loaded.Credentials.Retrieve(ctx); err != nil {
			return nil, sqlerr.New(sqlerr.InvalidAuthorization, "no credentials for S3").WithDetail("%v.", err).
				WithHint("Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or add profile=NAME, instance_metadata=true or anonymous=true to the URL.")
		}
	}
	return s3.NewFromConfig(loaded, func(o *s3.Options) {
		if s.endpoint != "" {
			o.BaseEndpoint = &s.endpoint
		}
		o.UsePathStyle = o.BaseEndpoint != nil
	}), nil
}

func (b *bucket) connect(ctx context.Context) (*blob.Bucket, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.opened != nil {
		return b.opened, nil
	}
	s, err := parseSettings(b.parameters)
	if err != nil {
		return nil, sqlerr.New(sqlerr.ConfigFileError, "invalid URL for bucket %q: %w", b.name, err).
			WithHint("The parameters are region, endpoint, profile, anonymous and instance_metadata.")
	}
	client, err := newClient(ctx, s)
	if err != nil {
		return nil, err
	}
	b.opened, err = s3blob.OpenBucket(ctx, client, b.name, nil)
	return b.opened, err
}

func (b *bucket) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.opened != nil {
		_ = b.opened.Close() // it fails only when closed twice
	}
}

func (b *bucket) list(ctx context.Context, pattern string) (objects []Object, err error) {
	opened, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	if !doublestar.ValidatePattern(pattern) {
		return nil, doublestar.ErrBadPattern
	}
	fixed := pattern[:strings.IndexAny(pattern+"*", `*?[{\`)]
	options := &blob.ListOptions{Prefix: b.prefix + fixed}
	if !strings.Contains(pattern, "/") && pattern != "**" {
		options.Delimiter = "/"
	}
	for listing := opened.List(options); ; {
		entry, err := listing.Next(ctx)
		if errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		var listed types.Object
		name := strings.TrimPrefix(entry.Key, b.prefix)
		if !entry.IsDir && name != "" && !strings.HasSuffix(name, "/") && doublestar.MatchUnvalidated(pattern, name) && entry.As(&listed) {
			objects = append(objects, Object{Name: name, Size: entry.Size, Stamp: etag(listed.ETag)})
		}
	}
}

func etag(header *string) string { return strings.Trim(aws.ToString(header), `"`) }

func (b *bucket) open(ctx context.Context, object Object) (Reader, error) {
	opened, err := b.connect(ctx)
	return &remoteReader{ctx: ctx, bucket: opened, object: object, key: b.prefix + object.Name, path: "s3://" + b.name + "/" + b.prefix + object.Name}, err
}

type remoteReader struct {
	ctx       context.Context
	bucket    *blob.Bucket
	object    Object
	key, path string
}

func (r *remoteReader) ReadAt(p []byte, offset int64) (int, error) {
	wanted := min(int64(len(p)), r.object.Size-offset)
	if wanted <= 0 {
		return 0, io.EOF
	}
	ctx, cancel := context.WithTimeout(r.ctx, readTimeout)
	defer cancel()
	body, err := r.bucket.NewRangeReader(ctx, r.key, offset, wanted, nil)
	if gcerrors.Code(err) == gcerrors.NotFound {
		return 0, changed(r.path)
	} else if err != nil {
		return 0, failure(err, "read", r.path)
	}
	defer func() { _ = body.Close() }() // nothing is lost with a reader
	var response s3.GetObjectOutput
	if body.Size() != r.object.Size || body.As(&response) && response.ETag != nil && etag(response.ETag) != r.object.Stamp {
		return 0, changed(r.path)
	}
	n, err := io.ReadFull(body, p[:wanted])
	switch {
	case err != nil:
		return n, failure(err, "read", r.path)
	case n < len(p):
		return n, io.EOF
	}
	return n, nil
}

// Close has nothing to check: every read has.
func (*remoteReader) Close() error { return nil }
