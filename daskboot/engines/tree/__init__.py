"""Decision trees and forests, grown from counts."""
