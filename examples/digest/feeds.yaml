# RSS, Atom or JSON feeds. Their hosts may be fetched from.
feeds:
  - https://blog.rust-lang.org/feed.xml
  - https://go.dev/blog/feed.atom

# Other hosts that the posts link or redirect to, such as https://www.example.com
hosts: []

categories: [releases, performance, security, other]
postsPerFeed: 3
