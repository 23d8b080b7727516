"""From camera frames to attention: clips, camera geometry, backends and peaks."""
