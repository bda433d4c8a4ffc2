"""Local descriptors at keypoints or on grids, after López-Puigdollers, Traver and Pla."""
