"""The `labelme` kind: photos with shapes in LabelMe's JSON files."""
