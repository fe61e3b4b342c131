// Edits a shared playlist by cloning it on write.
use std::sync::Arc;
use std::thread;

#[derive(Clone, Debug)]
struct Playlist {
    tracks: Vec<String>,
}

fn extend(mut list: Arc<Playlist>, track: &str) -> Playlist {
    Arc::make_mut(&mut list).tracks.push(track.to_uppercase());
    Arc::unwrap_or_clone(list)
}

fn main() {
    let base = Arc::new(Playlist {
        tracks: vec!["intro".to_owned()],
    });
    let copy = Arc::clone(&base);
    let other = thread::spawn(move || extend(copy, "waltz"));
    let mine = extend(base, "tango");
    let theirs = other.join().unwrap();
    assert_eq!(mine.tracks, ["intro", "TANGO"]);
    assert_eq!(theirs.tracks.join(","), "intro,WALTZ");
}
