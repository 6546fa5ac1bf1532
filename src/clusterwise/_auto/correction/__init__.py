"""The part of the default predictor that cannot be read: trees and a network, blended with the readable model."""
