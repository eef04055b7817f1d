"""The `dloc` kind: Wi-Fi heat maps and their targets, in several `.mat` files a split."""
