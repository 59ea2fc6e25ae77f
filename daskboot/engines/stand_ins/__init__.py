"""Running the user's real wrapper, with a stand-in in place of each forest, booster, tree or network inside it."""
