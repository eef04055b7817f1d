"""What every form of annotation shares: giving each photo its sheet, and placing the boxes on it."""
